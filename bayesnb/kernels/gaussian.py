"""Moments in one pass, and Student-t and Normal log densities."""

import numpy as np

from bayesnb.kernels import inlined, kernel
from bayesnb.support.numerics import Array

TILE = 128


@kernel
def shifted_sums(
    values: Array, classes: Array, weights: Array | None, n_classes: int
) -> tuple[Array, Array, Array]:
    """Sum 1, x − origin and its square, where the origin is the class's first value.

    Returns the origins (classes, columns), the sums (classes, 3, columns) and the fingerprint.
    """
    n_rows, width = values.shape
    origins = np.full((n_classes, width), np.nan)
    lacking = np.full(n_classes, width)
    sums, fingerprint = np.zeros((n_classes, 3, width)), np.zeros((2, width))
    hashes, hash_squares = fingerprint[0], fingerprint[1]
    row = np.empty(width)
    for i in range(n_rows):
        k, weight = classes[i], 1.0 if weights is None else weights[i]
        for j in range(width):
            row[j] = values[i, j]
        origin, count, first, second = origins[k], sums[k, 0], sums[k, 1], sums[k, 2]
        for j in range(width if lacking[k] else 0):
            if np.isnan(origin[j]) and not np.isnan(row[j]):
                origin[j] = row[j]
                lacking[k] -= 1
        for j in range(width):
            present = row[j] == row[j]
            gap = row[j] - origin[j] if present else 0.0
            count[j] += weight if present else 0.0
            first[j] += weight * gap
            # The floor keeps a square that underflows from passing for a constant column.
            second[j] += weight * (gap * gap + (1e-300 if gap != 0 else 0.0))
        for j in range(width):
            bits = np.float64(row[j] + 0.0 if row[j] == row[j] else 0.0).view(np.int64)
            hashed = np.float64(np.int32(bits ^ (bits >> 32)))
            hashes[j] += weight * hashed
            hash_squares[j] += weight * hashed * hashed
    return origins, sums, fingerprint


@inlined
def _log1p(q: float) -> float:
    """Take log(1 + q), for finite q > −1, in arithmetic that vectorises; libm's does not."""
    y = 1.0 + q
    # Write y = m × 2^e with m in [√½, √2); then log m = 2 artanh((m − 1) / (m + 1)).
    bits = np.float64(y).view(np.int64)
    biased = (bits + 0x00095F619980C433) >> 52
    m = np.int64(bits - ((biased - 1023) << 52)).view(np.float64)
    e = np.int64(biased | 0x4330000000000000).view(np.float64) - (2.0**52 + 1023)
    s = (q if e == 0 else m - 1.0) / (m + 1.0)
    t = s * s
    tail = 1 / 11 + t * (1 / 13 + t * (1 / 15 + t * (1 / 17 + t * (1 / 19))))
    series = 1 + t * (1 / 3 + t * (1 / 5 + t * (1 / 7 + t * (1 / 9 + t * tail))))
    return e * 0.6931471805599453 + 2 * s * series


@kernel
def _add_logs(total: Array, power: float, q: Array, size: int) -> None:
    for i in range(size):
        value = power * _log1p(q[i])
        total[i] += value if (q[i] > -0.999) & (q[i] < 1e300) else np.nan
        q[i] = 0.0


@kernel
def log_density_sums(
    values: Array, centre: Array, inverse_scale: Array, density: Array, heavy_tailed: bool
) -> Array:
    """Sum `density` (centre, slope, power, height; columns; classes) over each row's cells.

    Adjacent Student-t terms with one power share a log: Σ log(1 + z) = log Π (1 + z).
    """
    n_rows, width = values.shape
    n_classes = density.shape[2]
    result = np.empty((n_rows, n_classes))
    x, q, total = np.empty((width, TILE)), np.empty(TILE), np.empty(TILE)
    adjust = np.empty((n_classes, TILE))
    for start in range(0, n_rows, TILE):
        size = min(TILE, n_rows - start)
        adjust[:] = 0.0
        for j in range(width):
            column, odd = x[j], False
            for i in range(size):
                column[i] = (values[start + i, j] - centre[j]) * inverse_scale[j]
            for i in range(size):
                odd |= not abs(column[i]) < 1e100
            for i in range(size if odd else 0):
                if not abs(column[i]) < 1e100:
                    missing = np.isnan(np.float64(values[start + i, j]))
                    for k in range(n_classes):
                        adjust[k, i] -= density[3, j, k] if missing else np.nan
        for k in range(n_classes):
            q[:], height = 0.0, 0.0
            for i in range(size):
                total[i] = adjust[k, i]
            for j in range(width):
                column, middle, slope, power = (
                    x[j],
                    density[0, j, k],
                    density[1, j, k],
                    density[2, j, k],
                )
                height += density[3, j, k]
                if not heavy_tailed:
                    for i in range(size):
                        z = (column[i] - middle) ** 2 * slope
                        total[i] += power * (z if z == z else 0.0)
                    continue
                for i in range(size):
                    z = (column[i] - middle) ** 2 * slope
                    z = z if z == z else 0.0
                    # q is the product less 1, which keeps its digits when every z is tiny.
                    q[i] += (z if z > -1 else -1.0) * (1.0 + q[i])
                if j % 64 == 63 or j == width - 1 or density[2, j + 1, k] != power:
                    _add_logs(total, power, q, size)
            for i in range(size):
                result[start + i, k] = total[i] + height
    return result


@kernel
def left_out_sums(
    values: Array, centre: Array, inverse_scale: Array, density: Array, own: Array
) -> Array:
    """Sum `NormalParameters.left_out_normal` over each row's cells, in the row's own class alone.

    `density` is (classes, columns, 6): its four arrays, the mean, and the greatest squared distance
    from the mean that is not declined.
    """
    result = np.empty(len(values))
    for i in range(len(values)):
        total, product, of_class = 0.0, 1.0, density[own[i]]
        for j in range(values.shape[1]):
            if np.isnan(np.float64(values[i, j])):
                continue
            x = (values[i, j] - centre[j]) * inverse_scale[j]
            u = of_class[j, 1] * (x - of_class[j, 0]) ** 2
            if not ((x - of_class[j, 4]) ** 2 <= of_class[j, 5] and u < 0.9995):
                total = np.nan
                break
            total += of_class[j, 3] + of_class[j, 2] * u / (1 - u)
            product *= 1 - u
            if product < 1e-200:
                total, product = total - np.log(product) / 2, 1.0
        result[i] = total - np.log(product) / 2
    return result


@kernel
def cumulant_sums(values: Array, centre: Array, inverse_scale: Array, packed: Array) -> Array:
    """Sum `NormalCumulants.at` over each row's cells: (2, 3, classes, rows).

    `packed` is (classes, columns, 21): its three arrays, and then the two sets of coefficients.
    """
    n_rows, width = values.shape
    result = np.empty((2, 3, len(packed), n_rows))
    x, total = np.empty((width, TILE)), np.empty((7, TILE))
    for start in range(0, n_rows, TILE):
        size = min(TILE, n_rows - start)
        for j in range(width):
            for i in range(size):
                x[j, i] = (values[start + i, j] - centre[j]) * inverse_scale[j]
        for k in range(len(packed)):
            total[:] = 0.0
            for j in range(width):
                _add_cumulants(total, x[j], packed[k, j], size)
                if j % 32 == 31 or j == width - 1:
                    _add_logs(total[3], -0.5, total[6], size)
            for order in range(6):
                for i in range(size):
                    result[order // 3, order % 3, k, start + i] = total[order, i]
    return result


@kernel
def _add_cumulants(total: Array, x: Array, packed: Array, size: int) -> None:
    mu, half_precision, share = packed[0], packed[1], packed[2]
    a0, a1, b0, b1, b2, c0, c1, c2, c3 = _nine(packed, 3)
    mean, variance, third = total[0], total[1], total[2]
    for i in range(size):
        q = (x[i] - mu) ** 2 * half_precision
        mean[i] += a0 + q * a1 if q == q else 0.0
        variance[i] += b0 + q * (b1 + q * b2) if q == q else 0.0
        third[i] += c0 + q * (c1 + q * (c2 + q * c3)) if q == q else 0.0
    a0, a1, b0, b1, b2, c0, c1, c2, c3 = _nine(packed, 12)
    mean, variance, third, product = total[3], total[4], total[5], total[6]
    for i in range(size):
        u = (x[i] - mu) ** 2 * half_precision * share
        q = u * share / (1 + u)
        mean[i] += a0 + q * a1 if u == u else 0.0
        variance[i] += b0 + q * (b1 + q * b2) if u == u else 0.0
        third[i] += c0 + q * (c1 + q * (c2 + q * c3)) if u == u else 0.0
        product[i] += (u if u == u else 0.0) * (1.0 + product[i])


@inlined
def _nine(a: Array, i: int) -> tuple[float, ...]:
    """Held in locals, the coefficients cannot alias the sums, and the loops vectorise."""
    return a[i], a[i + 1], a[i + 2], a[i + 3], a[i + 4], a[i + 5], a[i + 6], a[i + 7], a[i + 8]

"""Moments in one pass, and Student-t and Normal log densities."""

import numpy as np

from bayesnb.support.kernels import inlined, kernel, log1p
from bayesnb.support.numerics import Array

TILE = 128
# Below these, 5 and 10 terms of the series give log(1 + z) to 14 digits.
SHORT_SERIES, LONG_SERIES = 2e-3, 5e-2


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


@kernel
def _add_logs(total: Array, power: float, q: Array, size: int) -> None:
    for i in range(size):
        value = power * log1p(q[i])
        total[i] += value if (q[i] > -0.999) & (q[i] < 1e300) else np.nan
        q[i] = 0.0


@inlined
def _square(x: float, middle: float, slope: float) -> float:
    z = (x - middle) ** 2 * slope
    return z if z == z else 0.0


@inlined
def _series(z: float, rest: float) -> float:
    """Sum the series of log(1 + z), given what multiplies z⁵."""
    return z * (1 - z * (1 / 2 - z * (1 / 3 - z * (1 / 4 - z * rest))))


@kernel
def log_density_sums(
    values: Array,
    centre: Array,
    inverse_scale: Array,
    density: Array,
    order: Array,
    heavy_tailed: bool,
) -> Array:
    """Sum `density` (centre, slope, power, height; columns; classes) over each row's cells.

    Student-t terms with one power share a log: Σ log(1 + z) = log Π (1 + z). `order` (classes,
    columns) puts them side by side. Missing cells in training make the powers differ, the more so
    the more rows there were. But then z is small, and a few terms of a series replace the log.
    """
    n_rows, width = values.shape
    n_classes = density.shape[2]
    result = np.empty((n_rows, n_classes))
    x, q, total = np.empty((width, TILE)), np.zeros(TILE), np.empty(TILE)
    adjust, farthest, odd = np.empty((TILE, n_classes)), np.empty(width), np.empty(TILE, np.uint64)
    for start in range(0, n_rows, TILE):
        size = min(TILE, n_rows - start)
        adjust[:] = 0.0
        for j in range(width):
            any_odd, top, n_odd = False, np.int64(0), np.uint64(0)
            for i in range(size):
                x[j, i] = (values[start + i, j] - centre[j]) * inverse_scale[j]
            for i in range(size):
                far = abs(x[j, i])
                any_odd |= not far < 1e100
                # Positive floats order as their bits do, and a maximum of integers vectorises.
                top = max(top, np.float64(far if far < 1e100 else 0.0).view(np.int64))
            farthest[j] = np.int64(top).view(np.float64)
            # Listed without a branch, which cells missing at random would mispredict.
            for i in range(size if any_odd else 0):
                odd[n_odd] = i
                n_odd += np.uint64(not abs(x[j, i]) < 1e100)
            for n in range(n_odd):
                row = np.int64(odd[n])
                missing = np.isnan(np.float64(values[start + row, j]))
                for k in range(n_classes):
                    adjust[row, k] -= density[3, j, k] if missing else np.nan
        for k in range(n_classes):
            height, factors = 0.0, 0
            for i in range(size):
                total[i] = adjust[i, k]
            for place in range(width):
                j = order[k, place]
                middle, slope, power = density[0, j, k], density[1, j, k], density[2, j, k]
                height += density[3, j, k]
                if not heavy_tailed:
                    for i in range(size):
                        total[i] += power * _square(x[j, i], middle, slope)
                    continue
                reach = (farthest[j] + abs(middle)) ** 2 * abs(slope)
                shares = factors > 0 or (
                    place + 3 < width and density[2, order[k, place + 3], k] == power
                )
                if not shares and reach < SHORT_SERIES:
                    for i in range(size):
                        total[i] += power * _series(_square(x[j, i], middle, slope), 1 / 5)
                elif not shares and reach < LONG_SERIES:
                    for i in range(size):
                        z = _square(x[j, i], middle, slope)
                        rest = 1 / 6 - z * (1 / 7 - z * (1 / 8 - z * (1 / 9 - z * (1 / 10))))
                        total[i] += power * _series(z, 1 / 5 - z * rest)
                else:
                    for i in range(size):
                        z = _square(x[j, i], middle, slope)
                        # q is the product less 1, which keeps its digits when every z is tiny.
                        q[i] += (z if z > -1 else -1.0) * (1.0 + q[i])
                    factors += 1
                    last = place == width - 1 or density[2, order[k, place + 1], k] != power
                    if last or factors == 64:
                        _add_logs(total, power, q, size)
                        factors = 0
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

// Looks figures up and draws them. It computes risks but no probability, and sets users' text only as text.
"use strict";

const byId = (id) => document.getElementById(id);
const lesson = JSON.parse(byId("lesson").textContent);
const ESTIMATES = ["MLE", "MAP", "Bayes"];
const COLOURS = [
  "#0b63c5", "#b85400", "#1b7a4b", "#8a3fb0", "#b0306a",
  "#0a7482", "#7a6200", "#4b5563", "#7c4326", "#3f3fb5",
];
const cellMenus = (lesson.choices || []).map((_, j) => byId("cell-" + j));
let followed = null; // The parameter whose curves the reader last asked for.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const colour = (k) => "--colour:" + COLOURS[k];
const className = (k) => html("span", { class: "name", style: colour(k) }, lesson.classes[k]);
const quoted = (k) => `“${lesson.classes[k]}”`;
const short = (x) => x.toLocaleString("en", { maximumSignificantDigits: 3 });
const rows = (n) => `${n.toLocaleString("en")} ${n === 1 ? "row" : "rows"}`;

// Values far from 0, such as years, need more digits to tell them apart within their range.
function decimal(x, [low, high]) {
  const more = Math.ceil(Math.log10(Math.max(-low, high) / (high - low)));
  return String(Number(x.toPrecision(3 + Math.max(more, 0))));
}

const spread = (x) => "spread " + Number(x.toPrecision(3));

// 0% and 100% are kept for the impossible and the certain.
function percent(p, exact = true) {
  if (exact && (p === 0 || p === 1)) return 100 * p + "%";
  return p < 0.001 ? "<0.1%" : p > 0.999 ? ">99.9%" : (100 * p).toFixed(1) + "%";
}

function interval({ lower, upper }, k) {
  const [low, high] = [percent(lower[k], false), percent(upper[k], false)];
  return low === high ? "all " + low : `${low} to ${high}`;
}

function signed(share) {
  const x = Number(share), size = Math.abs(x);
  if (Number.isNaN(x)) return "?";
  const digits = size === Infinity ? "∞" : size < 1000 ? size.toFixed(2) : size.toExponential(0);
  return (x > 0 ? "+" : x < 0 ? "−" : "") + digits;
}

function bar(from, to, attributes = {}) {
  const node = html("i", attributes);
  Object.assign(node.style, { left: 100 * from + "%", width: 100 * (to - from) + "%" });
  return node;
}

function slider(id, values) {
  const position = byId(id).valueAsNumber, text = values[position].toLocaleString("en");
  byId(id + "-value").textContent = text;
  byId(id).setAttribute("aria-valuetext", text);
  return position;
}

function chosenRow() {
  if (!lesson.choices) return byId("row").selectedIndex;
  return cellMenus.reduce((row, menu) => row * menu.length + menu.selectedIndex, 0);
}

function showRow(row, size) {
  [...byId("training").tBodies[0].rows].forEach((line, i) => {
    line.className = i < size ? "" : "unlearned";
    line.cells[0].textContent = i < size ? "yes" : "not yet";
  });
  if (lesson.choices) return;
  byId("truth").textContent = lesson.truths[row];
  const pair = (cell, j) => html("div", {}, html("dt", {}, lesson.columns[j]), html("dd", {}, cell));
  byId("cells").replaceChildren(...lesson.rows[row].map(pair));
}

function withRepeats(clue, row) {
  const times = lesson.repeats[row][clue];
  return times ? `${clue}, ${times} times` : clue;
}

function verdict(answer, size) {
  const { proba: [mle, , bayes], zeros } = answer;
  const likeliest = (classes) => classes.reduce((a, b) => (bayes[b] > bayes[a] ? b : a));
  const all = [...bayes.keys()], ruledOut = all.filter((k) => zeros[k] !== null);
  const k = likeliest(ruledOut.length ? ruledOut : all);
  if (!ruledOut.length) {
    return [
      "No count is zero, so no class is ruled out.",
      `For ${quoted(k)}, MLE says ${percent(mle[k])} and Bayes says ${percent(bayes[k])} ` +
        `(interval: ${interval(answer, k)}). Drag the training rows, and watch the interval change.`,
    ];
  }
  const cause = `No ${quoted(k)} row so far has ${lesson.clues[zeros[k]]}`;
  const remedy = `Bayes adds a little to every count, and says ${percent(bayes[k])}.`;
  if (ruledOut.length === all.length) {
    return ["MLE calls every class impossible.", `${cause}, and the others have zeros too, so MLE falls back on how common each class is. ${remedy}`];
  }
  return [
    `After ${rows(size)}, MLE calls ${quoted(k)} impossible.`,
    `${cause}, and one zero overrules all else. ${remedy} Now drag the training rows.`,
  ];
}

function showPredictions(answer, size) {
  const [headline, reason] = verdict(answer, size);
  byId("verdict").replaceChildren(html("b", {}, headline), " " + reason);
  byId("verdict").className = answer.zeros.some((clue) => clue !== null) ? "alarm" : "";
  byId("agreement").hidden = lesson.parameters.some(({ kind }) => kind !== "level");
  byId("outside").hidden = !answer.proba[2].some((p, k) => p < answer.lower[k] - 0.001 || p > answer.upper[k] + 0.001);
  const noAnswer = !answer.zeros.includes(null);
  answer.proba.forEach((proba, e) => {
    const chances = proba.map((p, k) => {
      const track = html("div", { class: "track" }, bar(0, p));
      const figure = html("b", { class: p === 0 ? "zero" : "" }, percent(p));
      const remark = html("small", {}, p === 0 ? "impossible" : e === 0 && noAnswer ? "0 ÷ 0: a fallback" : "");
      if (ESTIMATES[e] === "Bayes") {
        track.append(bar(answer.lower[k], answer.upper[k], { class: "interval" }));
        remark.append(interval(answer, k));
      }
      return html("div", { class: "chance", style: colour(k) }, className(k), figure, track, remark);
    });
    byId("proba-" + e).replaceChildren(...chances);
  });
}

function countCell({ kind, range }, figures) {
  if (!figures) return html("td", {}, "not met yet");
  const [count, total, mle, map, , , mleSpread, mapSpread] = figures;
  const smoothed = html("small", {}, "MAP " + decimal(map, range));
  if (kind !== "mean") return html("td", { class: mle === 0 ? "zero" : "" }, `${count} of ${total}`, smoothed);
  const seen = count ? [`mean ${decimal(mle, range)}`, html("div", {}, spread(mleSpread))] : ["no value yet"];
  return html("td", {}, ...seen, smoothed, html("small", {}, spread(mapSpread)));
}

function showCounts(fit, row, size) {
  const line = (name, cells) => {
    cells.forEach((cell, k) => fill(cell, { "data-class": lesson.classes[k], style: colour(k) }, []));
    return html("tr", {}, html("th", { scope: "row" }, name), ...cells);
  };
  const totals = lesson.classCounts[size].map((n) => html("td", {}, `${n} of ${lesson.sizes[size]}`));
  const clues = lesson.parametersOfRow[row].map((p) => {
    const { name, kind, column } = lesson.parameters[p];
    const clue = kind === "mean" ? `${name} = ${lesson.rows[row][column]}` : withRepeats(name, row);
    return line(clue, lesson.classes.map((_, k) => countCell(lesson.parameters[p], fit.parameters[p]?.[k])));
  });
  byId("counts").replaceChildren(html("tbody", {}, line("rows of this class", totals), ...clues));
}

function chart([count, total, mle, map, before, after, mleSpread, mapSpread], k, range, top, kind) {
  const [left, right] = range;
  const [prior, posterior] = [lesson.curves[before], lesson.curves[after]];
  const MARGIN = 10, WIDTH = 280, FLOOR = 104, HEIGHT = 98;
  const x = (value) => MARGIN + WIDTH * Math.min(Math.max((value - left) / (right - left), 0), 1);
  const trace = ({ span: [from, to], peak, thousandths: heights }) => {
    const y = (height) => FLOOR - HEIGHT * Math.min((height * peak) / 1000 / top, 1);
    const middles = heights.map((height, i) => [x(from + ((to - from) * (i + 0.5)) / heights.length), y(height)]);
    return middles.join(" ");
  };
  const [from, to] = posterior.span.map((end) => [x(end), FLOOR]);
  const [low, high] = posterior.interval.map((end) => (kind === "mean" || end > 1e-6 ? decimal(end, range) : "0"));
  const ticks = [["start", left], ["middle", (left + right) / 2], ["end", right]];
  const picture = svg(
    "svg", { viewBox: "0 0 300 128", role: "img", "aria-label": "Prior and posterior for " + quoted(k) },
    svg("polygon", { class: "posterior", points: `${from} ${trace(posterior)} ${to}` }),
    svg("polyline", { class: "prior", points: trace(prior) }),
    svg("path", { class: "axis", d: `M${MARGIN} ${FLOOR}h${WIDTH}` }),
    ...ticks.map(([anchor, value]) => svg("text", { x: x(value), y: 124, "text-anchor": anchor }, decimal(value, range))),
    mle === null || !total ? "" : svg("circle", { class: "mle", cx: x(mle), cy: FLOOR, r: 7 }),
    svg("path", { d: `M${x(map)} ${FLOOR - 5}l5 5-5 5-5-5z` }),
  );
  const seen = kind === "mean" ? rows(count) : `${count} of ${total}`;
  const figures = `MLE ${total ? decimal(mle, range) : "none"}, MAP ${decimal(map, range)}, interval ${low} to ${high}`;
  const caption = html("figcaption", {}, className(k), `, after ${seen}`);
  const figure = html("figure", { style: colour(k) }, caption, picture, html("div", { class: "hint" }, figures));
  if (kind === "mean") {
    const seenSpread = count ? `${spread(mleSpread)} by MLE, ` : "";
    figure.append(html("div", { class: "spread" }, `Values about that mean: ${seenSpread}${spread(mapSpread)} by MAP`));
  }
  return figure;
}

function showCurves(fit, row) {
  const offered = lesson.parametersOfRow[row];
  const sameColumn = (p) => lesson.parameters[p].column === lesson.parameters[followed]?.column;
  const p = offered.includes(followed) ? followed : offered.find(sameColumn) ?? offered[0];
  byId("clue").replaceChildren(...offered.map((each) => new Option(lesson.parameters[each].name, each, false, each === p)));
  byId("clue").disabled = !offered.length;
  const figures = fit.parameters[p];
  if (!figures) {
    byId("question").textContent = offered.length ? "No training row has this word yet." : "This row has no clue to show.";
    return byId("curves").replaceChildren();
  }
  const { name, kind, range } = lesson.parameters[p];
  byId("question").textContent = {
    level: `In each class, what fraction of all rows, seen or not, have ${name}?`,
    word: `In each class, how common is ${name}, as a fraction of all its words?`,
    mean: `In each class, what is the mean of ${name}?`,
  }[kind];
  const farthest = Math.max(...figures.flatMap((each) => [each[2], lesson.curves[each[5]].span[1]]));
  // The classes share a scale, but one spike must not flatten the other curves.
  const peaks = figures.map((each) => lesson.curves[each[5]].peak);
  const tallest = Math.max(...peaks, lesson.curves[figures[0][4]].peak);
  const axis = kind === "word" ? [0, farthest] : range;
  byId("curves").replaceChildren(...figures.map((each, k) => chart(each, k, axis, Math.min(tallest, 3 * peaks[k]), kind)));
  byId("off-peak").hidden = kind === "mean";
}

function showShares({ pair: [target, against], shares, total }, row) {
  const widest = Math.max(2, ...shares.map((line) => Math.abs(line[3])));
  const cells = (values) => values.map((x) => html("td", { class: Number.isFinite(x) ? "" : "zero" }, signed(x)));
  const lines = shares.map(([clue, ...values]) => {
    const end = 0.5 + values[2] / widest / 2;
    const style = colour(end > 0.5 ? target : against);
    const track = html("div", { class: "track", style }, bar(Math.min(end, 0.5), Math.max(end, 0.5)));
    return html("tr", {}, html("th", { scope: "row" }, withRepeats(lesson.clues[clue], row), track), ...cells(values));
  });
  const sum = html("tr", { class: "total" }, html("th", { scope: "row" }, "Total"), ...cells(total));
  const sides = [html("span", {}, "− favours ", className(against)), html("span", {}, "+ favours ", className(target))];
  byId("sides").replaceChildren(...sides);
  byId("shares").tBodies[0].replaceChildren(...lines, sum);
  byId("huge").hidden = !shares.some(([, mle]) => Number.isFinite(mle) && Math.abs(mle) >= 1000);
  byId("undefined").hidden = total[0] !== "NaN";
}

// Only two answers can have the least risk: the costly class, and the likeliest of the others.
function decision(estimate, proba, costly, cost) {
  const others = [...proba.keys()].filter((k) => k !== costly);
  const rival = others.reduce((a, b) => (proba[b] > proba[a] ? b : a));
  const threshold = proba[rival] / proba[costly];
  // The probabilities are rounded, so a cost this near the threshold is on it.
  const tied = (c) => Math.abs(c / threshold - 1) < 1e-4;
  const chosen = (c) => (tied(c) ? Math.min(costly, rival) : c > threshold ? costly : rival);
  const risk = (k) => {
    const wrong = others.reduce((sum, j) => (j === k ? sum : sum + proba[j]), 0);
    const parts = k === costly ? [] : [[proba[costly], cost]];
    if (k === costly || others.length > 1) parts.push([wrong, 1]);
    const total = parts.reduce((sum, [p, c]) => sum + p * c, 0);
    const sum = parts.map(([p, c]) => `${percent(p)} × ${c}`).join(" + ");
    return html("div", { class: "risk" }, "Risk of answering ", className(k), `: ${sum} = `, html("b", {}, total && total < 0.001 ? "<0.001" : short(total)));
  };
  const boxes = lesson.costs.map((c) => html("span", { class: c === cost ? "now" : "", style: colour(chosen(c)) }, c));
  return html(
    "div", { class: "decision" },
    html("p", {}, html("b", {}, estimate), " decides ", className(chosen(cost)), tied(cost) ? ", on a tie." : "."),
    risk(costly), risk(rival),
    html("div", { class: "flip" }, flip(threshold, costly, rival)),
    html("div", { class: "strip", "aria-hidden": true }, ...boxes),
  );
}

function flip(threshold, costly, rival) {
  if (threshold === Infinity) return `No cost flips it, since it calls ${quoted(costly)} impossible.`;
  if (threshold === 0) return `No cost flips it, since it is certain of ${quoted(costly)}.`;
  const at = threshold > 1000 ? "over 1,000" : threshold < 0.001 ? "under 0.001" : short(threshold);
  return `It flips at a cost of ${at}: ${quoted(rival)} below that, and ${quoted(costly)} above.`;
}

function showDecisions({ proba }, cost) {
  const costly = byId("costly").selectedIndex;
  byId("decisions").replaceChildren(...ESTIMATES.map((name, e) => decision(name, proba[e], costly, lesson.costs[cost])));
}

function show() {
  const size = slider("size", lesson.sizes), row = chosenRow();
  const fit = lesson.fits[size][slider("strength", lesson.strengths)], answer = fit.answers[row];
  showRow(row, lesson.sizes[size]);
  showPredictions(answer, lesson.sizes[size]);
  showCounts(fit, row, size);
  showCurves(fit, row);
  showShares(answer, row);
  showDecisions(answer, slider("cost", lesson.costs));
}

function start({ size, strength, row, costly, cost }) {
  for (const [id, value] of Object.entries({ size, strength, cost })) byId(id).value = value;
  byId("costly").selectedIndex = costly;
  if (!lesson.choices) byId("row").selectedIndex = row;
  cellMenus.reduceRight((rest, menu) => {
    menu.selectedIndex = rest % menu.length;
    return Math.floor(rest / menu.length);
  }, row);
  const { parameters } = lesson.fits[size][strength];
  followed = lesson.parametersOfRow[row].find((p) => parameters[p]?.[costly][0] === 0);
  for (const type of ["input", "change"]) {
    document.addEventListener(type, ({ target }) => {
      if (target.id === "clue") followed = Number(target.value);
      show();
    });
  }
  show();
}

start(lesson.opening);

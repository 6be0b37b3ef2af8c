// A line over time. Coordinates are percentages, so a chart fits any width with no redrawing.

import { html, svg } from "./dom.js";
import * as format from "./format.js";

// Round numbers that enclose the values, and how many digits tell them apart.
function ticksFor(low, high) {
  const least = 1e-300;
  if (high - low <= 1e-9 * Math.abs(high) + least) {
    const margin = Math.abs(high) > least ? Math.abs(high) / 10 : 1;
    [low, high] = [low && low - margin, high + margin];
  }
  const rough = high / 3 - low / 3;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  const length = Math.ceil(high / step) - first + 1;
  const ticks = Array.from({ length }, (_, index) => (first + index) * step);
  const largest = Math.max(Math.abs(ticks[0]), Math.abs(ticks.at(-1)));
  const digits = Math.min(Math.ceil(Math.log10(largest / step)) + 1, 12);
  return Number.isFinite(largest) ? { ticks, digits } : { ticks: [low, high], digits: 3 };
}

// The runs of points between those that are not finite.
function runsOf(points) {
  const runs = [[]];
  for (const point of points) point[1] == null ? runs.push([]) : runs.at(-1).push(point);
  return runs.filter((run) => run.length > 0);
}

function nearest(points, time) {
  const distance = (point) => Math.abs(point[0] - time);
  return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
}

// `points` are [time, value]. Troubles among `events` are shaded, and `pointer` is null or how
// far across the chart it is. A count's axis starts at zero.
function chart({ key, title, points, isCount, from, to, events, pointer }) {
  const values = points.map((point) => point[1]).filter((value) => value != null);
  const high = values.length > 0 ? Math.max(...values) : 0;
  const { ticks, digits } = ticksFor(isCount ? 0 : Math.min(...values, high), high);
  const x = (time) => Math.max(0, Math.min(100, (100 * (time - from)) / (to - from || 1)));
  const y = (value) => 100 - 100 * ((value / 2 - ticks[0] / 2) / (ticks.at(-1) / 2 - ticks[0] / 2));
  const place = ([time, value]) => `${x(time).toFixed(2)} ${y(value).toFixed(2)}`;

  const grid = ticks.flatMap((tick) => {
    const height = `${y(tick).toFixed(2)}%`;
    const label = isCount ? format.brief(tick) : format.value(tick, digits);
    return [
      svg("line", { class: "grid", x2: "100%", y1: height, y2: height }),
      svg("text", { x: -8, y: height, dy: 4, "text-anchor": "end" }, label),
    ];
  });
  const troubles = events
    .filter((event) => event.severity !== "info" && event.time + (event.seconds ?? to) >= from)
    .map(({ time, seconds, text }) => {
      const width = Math.max(x(time + (seconds ?? to)) - x(time), 0.4);
      const box = { x: `${x(time).toFixed(2)}%`, width: `${width.toFixed(2)}%`, height: "100%" };
      return svg("rect", { class: "trouble", ...box }, svg("title", {}, text));
    });
  const lines = runsOf(points).flatMap((run) => {
    const d = `M${run.map(place).join("L")}h0`;
    const area = `${d}V100H${x(run[0][0]).toFixed(2)}Z`;
    return [svg("path", { class: "area", d: area }), svg("path", { class: "line", d })];
  });

  const [time, value] = pointer == null ? points.at(-1) : nearest(points, from + pointer * (to - from));
  const reading = isCount ? format.count(value) : format.value(value);
  const timeLabel = (at, anchor) =>
    svg("text", { x: `${x(at)}%`, y: "100%", dy: 18, "text-anchor": anchor }, format.moment(at, to));
  return html(
    "figure",
    {},
    html(
      "figcaption",
      {},
      html("span", { class: "title" }, title),
      pointer != null && html("span", { class: "faint" }, format.moment(time, to)),
      html("strong", {}, reading),
    ),
    svg(
      "svg",
      { class: "plot", "data-chart": key, role: "img", "aria-label": `${title}: ${reading}` },
      svg("g", {}, grid),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, lines),
      svg("g", {}, troubles),
      to > from && [timeLabel(from, "start"), timeLabel(to, "end")],
      value != null && svg("circle", { cx: `${x(time)}%`, cy: `${y(value)}%`, r: 3.5 }),
    ),
  );
}

// Charts of several series on one time axis. `view.pointer` says which is pointed at, and where.
export function charts(series, status, view) {
  const drawn = series.filter(({ points }) => points.length > 0);
  const from = Math.min(...drawn.map(({ points }) => points[0][0]));
  const to = Math.max(...drawn.map(({ points }) => points.at(-1)[0]));
  const events = status.activity?.timeline ?? [];
  return drawn.map((each) => {
    const pointer = view.pointer?.key === each.key ? view.pointer.across : null;
    return chart({ ...each, from, to, events, pointer });
  });
}

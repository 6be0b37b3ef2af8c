// The small parts that several panels share.

import { html, svg } from "./dom.js";

export const note = (...text) => html("p", { class: "note faint" }, ...text);
export const faint = (...text) => html("span", { class: "faint" }, ...text);
export const badge = (text, level) => html("span", { class: `badge ${level}` }, text);

// A bar that is filled from the left by each [share, class] in turn.
export function bar(...parts) {
  let start = 0;
  const pieces = parts.map(([share, kind]) => {
    const width = Math.max(0, Math.min(100 * share || 0, 100 - start));
    start += width;
    const x = `${(start - width).toFixed(1)}%`;
    return svg("rect", { class: kind, x, width: `${width.toFixed(1)}%`, height: "100%" });
  });
  return svg("svg", { class: "bar", "aria-hidden": true }, pieces);
}

// The first column names each row. In a narrow window, each row becomes a block of labelled cells.
export function table(titles, rows) {
  const cell = (content, column) =>
    column === 0
      ? html("th", { scope: "row" }, content)
      : html("td", { "data-title": titles[column] }, content);
  const head = html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title)));
  const body = rows.map((row) => html("tr", {}, row.map(cell)));
  return html(
    "div",
    { class: "scrolling" },
    html("table", {}, html("thead", {}, head), html("tbody", {}, body)),
  );
}

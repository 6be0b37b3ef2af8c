// Which server holds which shard: a strip for each server, under one for the state of all.

import { html, show, svg } from "./dom.js";
import * as format from "./format.js";

const LEGEND = { full: "head", partial: "copy", joining: "being copied", warning: "lacks a copy", critical: "lost" };

// `cells` maps a class to its shards. One path for each keeps thousands of shards cheap.
function strip(count, cells, label) {
  const width = count <= 128 ? 0.84 : 1;
  const paths = Object.entries(cells).map(([kind, shards]) =>
    svg("path", { class: kind, d: shards.map((shard) => `M${shard} 0h${width}v1h-${width}z`).join("") }),
  );
  const box = { class: "strip", viewBox: `0 0 ${count} 1`, preserveAspectRatio: "none" };
  return svg("svg", { ...box, role: "img", "aria-label": label }, svg("title", {}, label), paths);
}

export function showShardMap({ shards, servers }) {
  if (!shards || shards.chains.length === 0) return show("shards");
  const held = shards.holders.map(() => ({ full: [], partial: [], joining: [] }));
  const states = { ok: [], warning: [], critical: [] };
  shards.chains.forEach((chain, shard) => {
    chain.forEach((holder, place) => held[holder][place === 0 ? "full" : "partial"].push(shard));
    held[shards.joiners[shard]]?.joining.push(shard);
    if (chain.length === 0) states.critical.push(shard);
    else states[chain.length < shards.copies ? "warning" : "ok"].push(shard);
  });

  const indexes = new Map(servers.map(({ address, index }) => [address, index]));
  const rows = shards.holders
    .map((address, holder) => ({ address, index: indexes.get(address), cells: held[holder] }))
    .sort((a, b) => (a.index ?? servers.length) - (b.index ?? servers.length))
    .flatMap(({ address, index, cells }) => [
      html("span", {}, index == null ? address : `Server ${index}`),
      strip(shards.count, cells, `The head of ${cells.full.length}, and a further copy of ${cells.partial.length}`),
    ]);
  const whole = `${states.ok.length} whole, ${states.warning.length} lacking a copy, ${states.critical.length} lost`;
  const key = ([kind, text]) => html("span", {}, svg("svg", { "aria-hidden": true }, svg("rect", { class: kind, width: 10, height: 10, rx: 2 })), text);
  show(
    "shards",
    html("div", { class: "map scrolling" }, html("span", {}, format.counted(shards.count, "shard")), strip(shards.count, states, whole), rows),
    html("div", { class: "legend faint" }, Object.entries(LEGEND).map(key)),
  );
}

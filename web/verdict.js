// The banner, which answers "is training healthy, and if not, why".

import { html, show } from "./dom.js";
import * as format from "./format.js";

const SIGNS = { ok: "✓", warning: "!", critical: "✕" };

function showBanner(level, headline, reasons) {
  document.title = `${SIGNS[level]} ${headline} · Gradwell`;
  show(
    "verdict",
    html(
      "div",
      { class: `banner ${level}` },
      html("span", { class: "sign", "aria-hidden": true }, SIGNS[level]),
      html("div", {}, html("h1", {}, headline), html("ul", {}, reasons.map((reason) => html("li", {}, reason)))),
    ),
  );
}

export function showVerdict({ verdict, master, standbys }) {
  showBanner(verdict.level, verdict.headline, verdict.reasons.map(format.sentence));
  const standing = standbys.length > 0 ? `, and ${standbys.length} standing by` : "";
  show("source", master ? `master at ${master.address} on ${master.host}${standing}` : "no master");
}

// `status` is the last that was heard, if any was.
export function showLostContact(cause, status) {
  const others = [status?.master, ...(status?.standbys ?? [])]
    .map((master) => master?.http)
    .filter((url) => /^https?:\/\//.test(url) && url !== location.origin);
  showBanner("critical", "Lost contact", [
    `${format.sentence(cause)}, so training may or may not be going on`,
    ...(status ? [`What is below is as it was at ${format.clock(status.time)}`] : []),
    ...others.map((url) => ["Another master was at ", html("a", { href: url }, url)]),
  ]);
}

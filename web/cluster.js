// The panels about the cluster: servers, serving replicas, the timeline and checkpoints.

import { html, show } from "./dom.js";
import * as format from "./format.js";
import { showShardMap } from "./shard_map.js";
import { badge, bar, faint, note, table } from "./widgets.js";

const NEARLY_FULL = 0.9;

function memoryCell({ memory_bytes, memory_limit_bytes, spill }) {
  const share = Math.min(memory_bytes / memory_limit_bytes, 1);
  const fixedShare = (memory_bytes - (spill?.cache_bytes ?? 0)) / memory_limit_bytes;
  return [
    html("span", { title: `of ${format.size(memory_limit_bytes)}` }, format.size(memory_bytes)),
    bar([share, fixedShare > NEARLY_FULL ? "warning" : "full"]),
  ];
}

function spillCells({ disk_bytes, hit_rate, read_seconds }) {
  return [format.size(disk_bytes), format.percent(hit_rate), format.duration(read_seconds)];
}

const spills = (activity) => activity?.servers.some(({ spill }) => spill);

function serverRow(name, server, activity) {
  const usage = activity?.servers.find(({ address }) => address === server.address) ?? {};
  return [
    html("span", { title: `pid ${server.pid} on ${server.host}` }, name, " ", faint(server.address)),
    [format.percent(usage.load), bar([usage.load, "full"])],
    memoryCell(usage),
    format.brief(usage.requests_per_second),
    format.duration(usage.latency_seconds),
    usage.bytes_per_second == null ? format.UNKNOWN : `${format.size(usage.bytes_per_second)}/s`,
    ...(spills(activity) ? spillCells(usage.spill ?? {}) : []),
  ];
}

function showServers({ servers, spares, shards, activity }) {
  const titles = ["Server", "Load", "Memory", "Requests/s", "Latency", "Traffic"];
  if (spills(activity)) titles.push("On disk", "Hit rate", "Disk reads");
  const byIndex = new Map(servers.map((server) => [server.index, server]));
  const length = Math.max(shards?.desired_servers ?? 0, ...servers.map(({ index }) => index + 1));
  const rows = Array.from({ length }, (_, index) =>
    byIndex.has(index)
      ? serverRow(`Server ${index}`, byIndex.get(index), activity)
      : [[`Server ${index} `, badge("missing", "warning")], ...titles.slice(1).fill(format.UNKNOWN)],
  );
  rows.push(...spares.map((spare) => serverRow("Spare", spare, activity)));
  show("servers", rows.length > 0 ? table(titles, rows) : note("No server has joined."));
}

function replicaRow({ address, host, pid }, activity) {
  const usage = activity?.replicas.find((each) => each.address === address);
  const name = html("span", { title: `pid ${pid} on ${host}` }, address);
  if (!usage) return [name, ...Array(6).fill(format.UNKNOWN)];
  return [
    name,
    `${usage.part}/${usage.parts}`,
    usage.lag_seconds == null ? badge("loading", "info") : format.duration(usage.lag_seconds),
    memoryCell(usage),
    format.brief(usage.requests_per_second),
    format.brief(usage.rows_per_second),
    format.duration(usage.latency_seconds),
  ];
}

function showReplicas({ replicas, activity }) {
  document.getElementById("serving").hidden = replicas.length === 0;
  const titles = ["Replica", "Part", "Lag", "Memory", "Requests/s", "Rows/s", "Latency"];
  show("replicas", table(titles, replicas.map((replica) => replicaRow(replica, activity))));
}

function eventItem({ time, seconds, severity, text, outcome }, now) {
  const lasts = seconds == null;
  return html(
    "li",
    { class: lasts ? `${severity} lasting` : severity },
    html("time", { class: "faint" }, format.moment(time, now)),
    html("div", {}, format.sentence(text), (lasts || outcome) && html("div", { class: "faint" }, lasts ? "Not over yet" : format.sentence(outcome))),
    lasts && badge(`${format.duration(now - time)} so far`, severity),
    outcome !== "" && badge(format.duration(seconds), "info"),
  );
}

function showTimeline({ activity, time }) {
  const items = activity?.timeline.map((event) => eventItem(event, time));
  show("timeline", items ? html("ol", { class: "scrolling" }, items) : note("The master has not said."));
}

function showCheckpoints({ checkpoints, activity, time }) {
  if (!checkpoints) {
    return show("checkpoints", note("None are taken. Without ", html("code", {}, "--checkpoint-dir"), ", the model is gone when every copy of a shard is."));
  }
  const { directory, latest, latest_time, shards_written, error, restored_from } = checkpoints;
  let recent = activity?.checkpoints ?? [];
  if (recent.length === 0 && latest) recent = [{ path: latest, time: latest_time }];
  const rows = recent.map((each) => [
    each.path.split("/").at(-1),
    format.moment(each.time, time),
    format.size(each.bytes),
    format.duration(each.seconds),
  ]);
  show(
    "checkpoints",
    error && html("p", { class: "note critical" }, format.sentence(error)),
    rows.length > 0 ? table(["Checkpoint", "Begun", "Written", "Took"], rows) : note("None is written yet."),
    note(
      directory && `In ${directory}. `,
      restored_from && `The cluster was restored from ${restored_from}. `,
      shards_written != null && `Writing another: ${format.counted(shards_written, "shard")} so far.`,
    ),
  );
}

export function showCluster(status) {
  showServers(status);
  showShardMap(status);
  showReplicas(status);
  showTimeline(status);
  showCheckpoints(status);
}

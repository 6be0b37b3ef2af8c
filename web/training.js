// The panels about training: the summary, datasets, charts, trainers and tables.

import { charts } from "./chart.js";
import { html, show } from "./dom.js";
import * as format from "./format.js";
import { badge, bar, faint, note, table } from "./widgets.js";

// From the most to the least worrying.
const TRAINER_STATES = { silent: "critical", stalled: "warning", slow: "warning", training: "ok", idle: "info" };
const isStraggler = ({ state }) => !["training", "idle"].includes(state);
const totalOf = (tasks) => tasks.done + tasks.in_progress + tasks.waiting + tasks.given_up;

function tile(title, figure, detail, level = "") {
  return html(
    "div",
    { class: `card tile ${level}` },
    html("span", { class: "title faint" }, title),
    html("strong", {}, figure),
    faint(detail),
  );
}

function progressTile({ datasets, activity }) {
  const all = activity?.datasets ?? [];
  const tasks = all.find((each) => each.waiting + each.in_progress > 0) ?? all.at(-1);
  if (!tasks) return tile("Progress", format.UNKNOWN, datasets.length > 0 ? "" : "no dataset is open");
  if (tasks.stream) return tile("Lag", format.duration(tasks.stream.lag_seconds), backlog(tasks.stream));
  return tile("Progress", format.percent(tasks.done / totalOf(tasks)), timeLeft(tasks));
}

function backlog({ lag_rows, waiting_files }) {
  const parts = [lag_rows > 0 && format.counted(lag_rows, "row"), waiting_files > 0 && format.counted(waiting_files, "file")].filter(Boolean);
  return parts.length > 0 ? `${parts.join(" and ")} to train` : "nothing is waiting";
}

function timeLeft(tasks) {
  if (tasks.waiting + tasks.in_progress === 0) return "finished";
  if (tasks.seconds_left == null) return "time left is not known yet";
  return `${format.duration(Math.ceil(tasks.seconds_left))} left`;
}

function serversTile({ servers, shards }) {
  if (!shards) return tile("Servers", format.UNKNOWN, "");
  const figure = `${servers.length} of ${shards.desired_servers}`;
  if (shards.lost > 0) return tile("Servers", figure, `${format.counted(shards.lost, "shard")} lost`, "critical");
  if (shards.missing_copies > 0) {
    return tile("Servers", figure, `${format.counted(shards.missing_copies, "copy", "copies")} missing`, "warning");
  }
  const level = servers.length < shards.desired_servers ? "warning" : "";
  return tile("Servers", figure, `${format.counted(shards.copies, "copy", "copies")} of each shard`, level);
}

function trainersTile({ trainers, activity }) {
  const behind = activity?.trainers.filter(isStraggler).length;
  if (behind > 0) return tile("Trainers", format.count(Math.max(trainers.length, activity.trainers.length)), format.counted(behind, "straggler"), "warning");
  return tile("Trainers", format.count(trainers.length), behind === 0 && trainers.length > 0 ? "no stragglers" : "");
}

function checkpointTile({ checkpoints, time }) {
  if (!checkpoints?.latest) {
    const level = checkpoints?.error ? "warning" : "";
    return tile("Last checkpoint", "none", checkpoints ? "none is written yet" : "they are off", level);
  }
  const age = format.duration(Math.floor(time - checkpoints.latest_time)).replace(".0", "");
  const [detail, level] = checkpoints.error ? ["a later one failed", "warning"] : [format.moment(checkpoints.latest_time, time), ""];
  return tile("Last checkpoint", `${age} ago`, detail, level);
}

function showSummary(status) {
  const first = status.activity?.values[0];
  const rows = status.activity?.rows;
  show(
    "summary",
    first
      ? tile(first.name, format.value(first.value), `at ${format.moment(first.time, status.time)}`, first.value == null ? "critical" : "")
      : tile("loss", format.UNKNOWN, "none is logged"),
    tile("Rows a second", format.brief(status.activity?.rows_per_second), rows ? `${format.brief(rows)} in all` : ""),
    progressTile(status),
    serversTile(status),
    trainersTile(status),
    checkpointTile(status),
  );
}

function datasetRow(dataset, activity) {
  const tasks = activity?.datasets.find(({ name }) => name === dataset.name);
  const unit = dataset.round == null ? "task" : "round";
  const total = dataset.tasks * dataset.passes;
  const done = tasks?.done ?? dataset.pass * dataset.tasks + dataset.tasks_done;
  const stream = tasks?.stream;
  const outlook = stream ? `${format.duration(stream.lag_seconds)} behind, ${backlog(stream)}` : tasks && timeLeft(tasks);
  const facts = [
    dataset.stream ? "a stream" : `pass ${dataset.pass + 1} of ${dataset.passes}`,
    dataset.stream ? `${format.counted(done, unit)} done` : `${format.count(done)} of ${format.counted(total, unit)}`,
    dataset.set_aside > 0 && `${format.count(dataset.set_aside)} set aside`,
    dataset.consistency,
    dataset.ended ? "ended" : outlook,
  ];
  const waitedFor = dataset.waiting_for.map(({ host, pid }) => `pid ${pid} on ${host}`);
  return html(
    "div",
    { class: "dataset" },
    html("div", { class: "heading" }, html("strong", {}, dataset.name), faint(facts.filter(Boolean).join(" · "))),
    !dataset.stream && bar([done / total, "full"], [dataset.given_up.length / total, "critical"], [tasks?.in_progress / total, "partial"]),
    waitedFor.length > 0 && note(`Round ${dataset.round} waits for ${waitedFor.join(", ")}.`),
    dataset.given_up.map((account) => html("p", { class: "note critical" }, `Given up: ${account}`)),
    (stream?.last_set_aside ?? []).map((account) => note(`Set aside: ${account}`)),
  );
}

function showCharts(status, view) {
  const { values = [], rows_per_second = [] } = view.history ?? {};
  const logged = values.map(({ name, points }) => ({ key: `value ${name}`, title: name, points }));
  const isLoss = ({ title }) => title === "loss";
  const speed = { key: "speed", title: "Rows a second", points: rows_per_second, isCount: true };
  const undrawn = status.activity?.values.filter(({ name }) => !logged.some(({ title }) => title === name)) ?? [];
  show(
    "charts",
    charts([...logged.filter(isLoss), speed, ...logged.filter((each) => !isLoss(each))], status, view),
    undrawn.length > 0 && note(undrawn.map(({ name, value }) => `${name}: ${format.value(value)}`).join(" · ")),
    status.activity?.values.length === 0 &&
      note("To chart the loss or any other value, call ", html("code", {}, "client.log(loss=…)"), " in the trainer."),
  );
}

function showTrainers({ trainers, activity }) {
  const states = Object.keys(TRAINER_STATES);
  const nameOf = ({ host, pid }) => `pid ${pid} on ${host}`;
  const measured = activity?.trainers ?? [];
  const known = new Set(measured.map(nameOf));
  const others = trainers.filter((each) => !known.has(nameOf(each))).map((each) => ({ ...each, state: activity ? "idle" : null }));
  const all = [...measured, ...others].sort((a, b) => states.indexOf(a.state) - states.indexOf(b.state));
  const fastest = Math.max(...measured.map((each) => each.rows_per_second));
  const rows = all.map((each) => [
    nameOf(each),
    each.state ? badge(each.state, TRAINER_STATES[each.state]) : format.UNKNOWN,
    [format.brief(each.rows_per_second), bar([each.rows_per_second / fastest, isStraggler(each) ? "warning" : "full"])],
    format.brief(each.rows),
  ]);
  show("trainers", rows.length > 0 ? table(["Trainer", "State", "Rows/s", "Rows"], rows) : note("No trainer is running."));
}

function showTables(status, view) {
  if (!status.activity) return show("tables", note("The master has not said."));
  const { tables, tensors } = status.activity;
  const rows = tables.map((each) => [
    each.name,
    format.count(each.rows),
    format.count(each.dim),
    format.size(each.bytes),
    format.brief(each.rows_per_second),
  ]);
  const growth = (view.history?.table_rows ?? []).map(({ name, points }) => ({ key: `table ${name}`, title: `Rows of ${name}`, points, isCount: true }));
  show(
    "tables",
    rows.length > 0 ? table(["Table", "Rows", "Dim", "Size", "New rows/s"], rows) : note("There is no table."),
    html("div", { class: "charts small" }, charts(growth, status, view)),
    tensors.count > 0 && note(`Dense: ${format.counted(tensors.count, "tensor")}, ${format.size(tensors.bytes)}.`),
  );
}

export function showTraining(status, view) {
  showSummary(status);
  show("datasets", status.datasets.map((each) => datasetRow(each, status.activity)));
  showCharts(status, view);
  showTrainers(status);
  showTables(status, view);
}

#include "base/json_library.h"
#include "base/standard_streams.h"
#include "bench/benchmark.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "launch/supervisor.h"

namespace gradwell {
namespace {

bool IsLatency(const WorkloadResult& workload) { return workload.unit.empty(); }

std::string UnitOf(const WorkloadResult& workload) {
  return IsLatency(workload) ? "us" : workload.unit + "/s";
}

double FigureOf(const WorkloadResult& workload, Seconds time) {
  return IsLatency(workload) ? time.count() * 1e6 : workload.amount / time.count();
}

double RatioOf(const WorkloadResult& workload, Seconds time) {
  return FigureOf(workload, time) / FigureOf(workload, workload.bare);
}

void PrintTable(const BenchResults& results, size_t table_rows) {
  constexpr std::string_view kRow = "{:<8} {:<9} {:>9} {:>9} {:>7} {:>9} {:>10} {:>9} {:>14}\n";
  Print(kRow, "workload", "unit", "bare TCP", "Gradwell", "ratio", "checked", "unaligned",
        "bfloat16", "shared memory");
  const auto text = [](double value) { return fmt::format("{:.2f}", value); };
  for (const WorkloadResult& each : results.workloads) {
    Print(kRow, each.name, UnitOf(each), text(FigureOf(each, each.bare)),
          text(FigureOf(each, each.gradwell)), text(RatioOf(each, each.gradwell)),
          text(RatioOf(each, each.checked)), text(RatioOf(each, each.unaligned)),
          text(RatioOf(each, each.bfloat16)), text(RatioOf(each, each.shared)));
  }
  if (results.bytes_per_row > 0) {
    Print("\nmemory: {:.1f} bytes a row, 128 of them payload, at {}\n", results.bytes_per_row,
          Counted(table_rows, "row"));
  }
  Print(
      "\nMedians; rates add both directions. For latency a lower ratio is better. The last four\n"
      "columns are ratios too: with the check for finite values on, with unaligned arrays, with\n"
      "half as many bytes on the wire, and with no TCP.\n");
}

void PrintJson(const BenchResults& results) {
  nlohmann::ordered_json json;
  for (const WorkloadResult& each : results.workloads) {
    json[each.name] = {{"unit", UnitOf(each)},
                       {"bare", FigureOf(each, each.bare)},
                       {"gradwell", FigureOf(each, each.gradwell)},
                       {"ratio", RatioOf(each, each.gradwell)},
                       {"ratio_checked", RatioOf(each, each.checked)},
                       {"ratio_unaligned", RatioOf(each, each.unaligned)},
                       {"ratio_bfloat16", RatioOf(each, each.bfloat16)},
                       {"ratio_shared", RatioOf(each, each.shared)}};
  }
  if (results.bytes_per_row > 0) json["bytes_per_row"] = results.bytes_per_row;
  Print("{}\n", json.dump());
}

}  // namespace

void BenchCommand(Flags& flags) {
  BenchOptions options = {.executable = OwnExecutable()};
  double seconds = options.time_per_workload.count();
  bool json = false;
  flags.List("--only A,B", options.only, "Of dense, many, small, sparse and zipf (default: all)");
  flags.Real("--seconds S", seconds, 0, 3600,
             fmt::format("Time for each workload (default: {})", seconds));
  flags.Count("--rows N", options.table_rows, kSparseBatchRows, 2'000'000'000,
              fmt::format("Rows in the sparse workload's table (default: {})", options.table_rows));
  flags.Count("--replicas N", options.replicas, 1, 3,
              "Servers, which each hold a copy of everything (default: 1)");
  flags.Switch("--dashboard", options.with_dashboard,
               "Run the server under a master, whose dashboard and metrics can be watched");
  flags.Switch("--json", json, "Print the results as one JSON object");
  flags.Parse();
  QueueStandardStreams();
  options.time_per_workload = Seconds(seconds);

  Say(fmt::format("measuring each workload for {} s\n", seconds));
  const BenchResults results = RunBenchmarks(options);
  json ? PrintJson(results) : PrintTable(results, options.table_rows);
}

}  // namespace gradwell

#include "agent/api.h"

#include "agent/descriptions.h"
#include "agent/logs.h"
#include "base/fail.h"
#include "base/json_library.h"
#include "base/parse.h"
#include "monitor/descriptions.h"

namespace gradwell {
namespace {

constexpr Seconds kStoreTimeout{10};
constexpr size_t kMaxJsonBytes = 2 * JobSpec::kMaxBytes;

Json BodyOf(const HttpRequest& request) {
  // Deeper nesting would only be a way to use up the stack.
  const auto is_shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > 4) Fail("the request's JSON is nested too deeply");
    return true;
  };
  Json body = Json::parse(request.body.empty() ? "{}" : request.body, is_shallow,
                          /*allow_exceptions=*/false);
  if (!body.is_object()) Fail("the request's body is not a JSON object");
  return body;
}

// Each route's handler, with the waiter for its calls to the store.
class Api {
 public:
  struct Call {
    const HttpRequest* request;
    std::string name;
    Waiter waiter;
  };

  Api(const Fleet& fleet, const Home& home, const Uploads& uploads, const StopSignal& stop)
      : fleet_(&fleet), home_(&home), uploads_(&uploads), stop_(&stop) {}

  HttpRoute Route(const char* method, const char* path, HttpResponse (Api::*handler)(Call&) const,
                  size_t max_body_bytes = 0, bool asks_peers = false) const {
    const auto handle = [api = *this, handler](const HttpRequest& request,
                                               const std::string& name) {
      try {
        Call call = {&request, name, Waiter(kStoreTimeout, *api.stop_).Silent()};
        return (api.*handler)(call);
      } catch (const StopSignal::Stopped&) {
        throw HttpError(503, "it is stopping");
      }
    };
    return {method, path, handle, max_body_bytes, asks_peers};
  }

  HttpResponse Agents(Call& /*call*/) const {
    Json agents = Json::array();
    const std::shared_ptr<const FleetView> view = fleet_->view().latest();
    for (const Member& agent : view->agents) agents.push_back(DescribeAgent(agent));
    return {200, Dump(agents)};
  }

  HttpResponse List(Call& call) const {
    Json jobs = Json::array();
    for (const Job& job : fleet_->List(call.waiter))
      jobs.push_back(DescribeJob(job, fleet_->ClusterOf(job.run)));
    return {200, Dump(jobs)};
  }

  HttpResponse Submit(Call& call) const {
    Json body = BodyOf(*call.request);
    const Json id = body.value("id", Json(NewJobId()));
    body.erase("id");
    if (!id.is_string()) Fail("id must be a string");
    const JobSpec spec = JobSpec::From(body);
    const std::string& token = fleet_->membership().credentials().token.text();
    const std::string quoted = Dump(token);
    const std::string stored = Dump({id, spec.ToJson()});
    if (token.size() >= kShortestTelling &&
        stored.find(quoted.substr(1, quoted.size() - 2)) != std::string::npos) {
      Fail(
          "a job is kept in the store, so it must not hold the token (its processes are given "
          "that)");
    }
    Waiter patient = ForPeers();
    if (!spec.upload.empty() && !uploads_->Obtain(spec.upload, patient))
      Fail("no agent has the upload {}", spec.upload);
    call.waiter.Renew();
    const bool is_new = fleet_->Submit(id, spec, call.waiter);
    return Show(fleet_->Get(id, call.waiter), is_new ? 201 : 200);
  }

  HttpResponse Status(Call& call) const { return Show(fleet_->Get(call.name, call.waiter)); }

  HttpResponse Stop(Call& call) const {
    Json body = BodyOf(*call.request);
    const Json grace = body.value("grace", Json());
    body.erase("grace");
    if (!body.empty() || !(grace.is_null() || (grace.is_number() && grace.get<double>() >= 0)))
      Fail("a stop takes only grace, a number of seconds");
    const auto stop = [&](Job& job) {
      if (job.is_over()) return;
      job.End(JobState::kStopped, "a user stopped it");
      if (!grace.is_null()) job.grace = grace.get<double>();
    };
    return Show(fleet_->Change(call.name, stop, call.waiter));
  }

  HttpResponse Delete(Call& call) const {
    fleet_->Delete(call.name, call.waiter);
    return {200, "{}"};
  }

  HttpResponse Logs(Call& call) const {
    const Job job = fleet_->Get(call.name, call.waiter);
    Waiter patient = ForPeers();
    const LogPage page =
        GatherLogs(job, call.request->parameter("cursor"), *home_, *fleet_, patient);
    return {200, Dump({{"text", page.text},
                       {"cursor", page.cursor},
                       {"missing", page.missing},
                       {"ended", page.ended},
                       {"state", NameOf(job.state)},
                       {"reason", job.reason}})};
  }

  HttpResponse HasUpload(Call& call) const {
    Waiter patient = ForPeers();
    return uploads_->Obtain(call.name, patient) ? HttpResponse{200, "{}"} : NoSuchUpload();
  }

  HttpResponse PutUpload(Call& call) const {
    uploads_->Keep(call.name, call.request->body);
    Waiter patient = ForPeers();
    uploads_->Copy(call.name, call.request->body, patient);
    return {200, "{}"};
  }

  HttpResponse GetOwnUpload(Call& call) const {
    std::optional<std::string> tar = uploads_->Read(call.name);
    return tar ? HttpResponse{200, std::move(*tar), "application/x-tar"} : NoSuchUpload();
  }

  HttpResponse PutOwnUpload(Call& call) const {
    uploads_->Keep(call.name, call.request->body);
    return {200, "{}"};
  }

  HttpResponse OwnLog(Call& call) const {
    const std::optional<uint64_t> run = ParseHex(call.name);
    const std::optional<uint64_t> offset = ParseWhole<uint64_t>(call.request->parameter("offset"));
    if (!run || !offset) Fail("a log is named by a run and an offset");
    return {200, ReadLog(home_->LogPath(*run), *offset), "application/octet-stream"};
  }

 private:
  // A shorter token may be in a command by chance.
  static constexpr size_t kShortestTelling = 12;

  static HttpResponse NoSuchUpload() {
    return HttpResponse::Failure(404, "there is no such upload");
  }
  Waiter ForPeers() const { return Waiter(std::nullopt, *stop_).Silent(); }
  HttpResponse Show(const Job& job, unsigned status = 200) const {
    return {status, Dump(DescribeJob(job, fleet_->ClusterOf(job.run)))};
  }

  const Fleet* fleet_;
  const Home* home_;
  const Uploads* uploads_;
  const StopSignal* stop_;
};

}  // namespace

std::vector<HttpRoute> JobRoutes(const Fleet& fleet, const Home& home, const Uploads& uploads,
                                 const StopSignal& stop) {
  constexpr bool kAsksPeers = true;
  const Api api(fleet, home, uploads, stop);
  return {api.Route("GET", "/api/agents", &Api::Agents), api.Route("GET", "/api/jobs", &Api::List),
          api.Route("POST", "/api/jobs", &Api::Submit, kMaxJsonBytes, kAsksPeers),
          api.Route("GET", "/api/jobs/*", &Api::Status),
          api.Route("DELETE", "/api/jobs/*", &Api::Delete),
          api.Route("POST", "/api/jobs/*/stop", &Api::Stop, kMaxJsonBytes),
          api.Route("GET", "/api/jobs/*/logs", &Api::Logs, 0, kAsksPeers),
          api.Route("GET", "/api/uploads/*", &Api::HasUpload, 0, kAsksPeers),
          api.Route("PUT", "/api/uploads/*", &Api::PutUpload, uploads.max_bytes(), kAsksPeers),
          // For agents among themselves.
          api.Route("GET", "/api/own/uploads/*", &Api::GetOwnUpload),
          api.Route("PUT", "/api/own/uploads/*", &Api::PutOwnUpload, uploads.max_bytes()),
          api.Route("GET", "/api/own/logs/*", &Api::OwnLog)};
}

}  // namespace gradwell

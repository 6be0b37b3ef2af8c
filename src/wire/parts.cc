#include "wire/parts.h"

#include <algorithm>

#include "base/fail.h"
#include "param/dtype.h"
#include "wire/frame.h"

namespace gradwell::wire {

bool IsBehind(const Horizon& horizon, uint64_t serial) {
  return serial < horizon.below() && !std::ranges::binary_search(horizon.live(), serial);
}

void Encode(const Schedule& schedule, Rule& out) {
  for (const auto& [step, rate] : schedule.points()) {
    RatePoint& point = *out.add_lr();
    point.set_step(step);
    point.set_rate(rate);
  }
  out.set_per_dataset(schedule.per_dataset());
}

Schedule DecodeSchedule(const Rule& rule) {
  std::vector<Schedule::Point> decoded;
  for (const RatePoint& point : rule.lr()) decoded.push_back({point.step(), point.rate()});
  return rule.per_dataset() ? Schedule::PerDataset(std::move(decoded))
                            : Schedule(std::move(decoded));
}

void Encode(const gradwell::Spec& spec, Spec& out) {
  out.set_name(spec.name);
  out.set_is_table(spec.is_table);
  out.set_dtype(static_cast<uint32_t>(spec.dtype));
  out.mutable_shape()->Assign(spec.shape.begin(), spec.shape.end());
  out.set_init_std(spec.init.std);
  out.set_init_seed(spec.init.seed);
  out.set_init_low(spec.init.low);
  out.set_init_high(spec.init.high);
  out.set_dropped_pushes(spec.retention.min_count - 1);
  out.set_expire_after(spec.retention.expire_after);
  out.set_max_rows(spec.retention.max_rows);
  out.set_storage(static_cast<uint32_t>(spec.storage));
  Rule& rule = *out.mutable_rule();
  rule.set_kind(static_cast<uint32_t>(spec.rule.kind));
  Encode(spec.rule.lr, rule);
  rule.set_lr_decay(spec.rule.lr_decay);
  rule.set_weight_decay(spec.rule.weight_decay);
  rule.set_clip_value(spec.rule.clip_value);
  rule.set_eps(spec.rule.eps);
  rule.set_decay1(spec.rule.decay1);
  rule.set_decay2(spec.rule.decay2);
  rule.set_dampening(spec.rule.dampening);
  rule.set_nesterov(spec.rule.nesterov);
  rule.set_initial_accumulator(spec.rule.initial_accumulator);
  rule.set_l1(spec.rule.l1);
  rule.set_l2(spec.rule.l2);
}

gradwell::Spec Decode(const Spec& spec) {
  const Rule& rule = spec.rule();
  if (spec.dtype() >= kDTypeCount || rule.kind() >= kRuleKindCount ||
      spec.storage() > static_cast<uint32_t>(Storage::kBFloat16)) {
    Fail("the parameter has a type or an optimizer that this build does not know");
  }
  gradwell::Spec decoded = {
      .name = spec.name(),
      .is_table = spec.is_table(),
      .dtype = static_cast<DType>(spec.dtype()),
      .shape = {spec.shape().begin(), spec.shape().end()},
      .rule = {.kind = static_cast<RuleKind>(rule.kind()),
               .lr = DecodeSchedule(rule),
               .lr_decay = rule.lr_decay(),
               .weight_decay = rule.weight_decay(),
               .clip_value = rule.clip_value(),
               .eps = rule.eps(),
               .decay1 = rule.decay1(),
               .decay2 = rule.decay2(),
               .dampening = rule.dampening(),
               .nesterov = rule.nesterov(),
               .initial_accumulator = rule.initial_accumulator(),
               .l1 = rule.l1(),
               .l2 = rule.l2()},
      .init = {spec.init_std(), spec.init_seed(), spec.init_low(), spec.init_high()},
      .retention = {spec.dropped_pushes() + 1, spec.expire_after(), spec.max_rows()},
      .storage = static_cast<Storage>(spec.storage())};
  decoded.Validate();
  return decoded;
}

gradwell::Spec AsOpened(gradwell::Spec in_force, const Opened& opened) {
  if (opened.has_rate()) in_force.rule.lr = DecodeSchedule(opened.rate());
  return in_force;
}

size_t CheckSizes(const Request& request, size_t payload_bytes) {
  size_t sent_bytes = 0;
  size_t reply_bytes = 0;
  for (const Section& section : request.sections()) {
    for (const Part& part : section.parts()) {
      sent_bytes += Padded(part.sent_bytes());
      reply_bytes += Padded(part.reply_bytes());
    }
  }
  if (sent_bytes != payload_bytes) {
    Fail<ProtocolError>("a request's parts take {} bytes, but its payload has {}", sent_bytes,
                        payload_bytes);
  }
  if (reply_bytes > kUsualPayloadBytes) {
    Fail<ProtocolError>("a request asks for {} bytes; the limit is {}", reply_bytes,
                        kUsualPayloadBytes);
  }
  return reply_bytes;
}

}  // namespace gradwell::wire

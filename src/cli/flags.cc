#include "cli/flags.h"

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <charconv>

#include "base/fail.h"
#include "base/log.h"
#include "cli/output.h"
#include "data/text.h"

namespace gradwell {
namespace {

std::string FlagOf(const std::string& spelling) { return spelling.substr(0, spelling.find(' ')); }
std::string ValueNameOf(const std::string& spelling) {
  return spelling.substr(spelling.find(' ') + 1);
}

}  // namespace

Flags::Flags(const std::string& command, const std::string& summary, std::span<char*> arguments)
    : app_(std::make_unique<CLI::App>(summary, "gradwell " + command)), arguments_(arguments) {
  app_->get_formatter()->column_width(34);
}

Flags::~Flags() = default;

void Flags::Positional(const std::string& name, std::string& target, const std::string& help) {
  app_->add_option(name, target, help)->required()->type_name("");
}

void Flags::Positional(const std::string& name, std::vector<std::string>& target,
                       const std::string& help) {
  app_->add_option(name, target, help)->required()->type_name("");
}

void Flags::Switch(const std::string& flag, const std::function<void()>& on,
                   const std::string& help) {
  app_->add_flag_callback(flag, on, help);
}

void Flags::Switch(const std::string& flag, bool& target, const std::string& help) {
  Switch(
      flag, [&target] { target = true; }, help);
}

void Flags::Value(const std::string& spelling, const std::function<void(const std::string&)>& take,
                  const std::string& help) {
  const auto checked = [take, flag = FlagOf(spelling)](const std::string& text) {
    try {
      take(text);
    } catch (const InvalidArgument& error) {
      Fail("{}: {}", flag, error.what());
    }
  };
  app_->add_option_function<std::string>(FlagOf(spelling), checked, help)
      ->type_name(ValueNameOf(spelling));
}

void Flags::List(const std::string& spelling, std::vector<std::string>& target,
                 const std::string& help) {
  app_->add_option(FlagOf(spelling), target, help)
      ->type_name(ValueNameOf(spelling))
      ->delimiter(',')
      ->allow_extra_args(false);
}

void Flags::ByteSize(const std::string& spelling, size_t& target, const std::string& help) {
  app_->add_option(FlagOf(spelling), target, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->type_name(ValueNameOf(spelling));
}

void Flags::ChoiceOf(const std::string& flag, const std::vector<std::string>& names,
                     const std::function<void(size_t)>& take, const std::string& help) {
  Value(
      fmt::format("{} {}", flag, fmt::join(names, "|")),
      [names, take](const std::string& text) {
        const auto found = std::find(names.begin(), names.end(), text);
        if (found == names.end()) Fail("{} is not one of {}", Quoted(text), ListSome(names));
        take(static_cast<size_t>(found - names.begin()));
      },
      help);
}

uint64_t Flags::ParseCount(const std::string& text, uint64_t least, uint64_t most) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < least || count > most) {
    Fail("{} is not a whole number from {} to {}", Quoted(text), least, most);
  }
  return count;
}

double Flags::ParseReal(const std::string& text, double above, double below) {
  const std::optional<double> number = ParseNumber(text);
  if (!number || *number <= above || *number >= below) {
    Fail("{} is not a number above {} and below {}", Quoted(text), above, below);
  }
  return *number;
}

void Flags::Parse() {
  LogLevel level = LogLevel::kInfo;
  Choice("--log-level", level,
         {LogLevel::kDebug, LogLevel::kInfo, LogLevel::kWarning, LogLevel::kError}, LogLevelName,
         "How much to say on standard error (default: info)");
  try {
    app_->parse(static_cast<int>(arguments_.size()), arguments_.data());
  } catch (const CLI::CallForHelp&) {
    Print("{}", app_->help());
    throw EarlyExit();
  } catch (const CLI::ParseError& error) {
    Fail("{} (see `{} --help`)", error.what(), app_->get_name());
  }
  SetLogLevel(level);
}

}  // namespace gradwell

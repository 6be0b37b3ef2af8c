// Flags that several commands share.
#pragma once

#include "cli/flags.h"
#include "data/sniff.h"
#include "models/survey.h"

namespace gradwell {

// How a file is laid out.
void AddLayoutFlags(Flags& flags, LayoutHints& hints);
// Those, and what its columns mean.
void AddSurveyFlags(Flags& flags, SurveyOptions& options);

}  // namespace gradwell

// Training that goes on from a saved model. Its columns, classes and scales stay as they are, since
// its weights mean nothing under any others.
#pragma once

#include <string>
#include <vector>

#include "models/survey.h"

namespace gradwell {

// Throws InvalidArgument if the options ask for anything but what the model was trained with.
void CheckOptions(const Schema& schema, const Layout& layout, const SurveyOptions& options);

// As SurveyFiles(), with the model's schema. Throws InvalidArgument if the files or the options do
// not fit it.
Survey SurveyForModel(const Schema& schema, const std::vector<std::string>& paths,
                      const SurveyOptions& options);

}  // namespace gradwell

// The `for` loops over datasets, and whose fault it is when one is left.
#include "base/fail.h"
#include "datasets/dataset_reader.h"
#include "python/bindings.h"

namespace gradwell::python {
namespace {

// A generator around a loop, such as tqdm's, is closed in the same way by `break` and by an
// exception. So the batch that it leaves unpushed is only suspected. It is blamed if the program
// then ends in an exception, or leaves that same batch again.
struct Suspect {
  std::weak_ptr<SharedDataset> dataset;
  std::shared_ptr<const BatchData> batch;

  bool IsAt(const BatchData& other) const {
    return batch && batch->dataset->record.id == other.dataset->record.id &&
           batch->grant->ordinal == other.grant->ordinal && batch->number == other.number;
  }
};

// Only under the GIL.
Suspect& LastSuspect() {
  static Suspect suspect;
  return suspect;
}

void BlameSuspect() {
  Suspect suspect = std::exchange(LastSuspect(), {});
  TidyWithoutGil([&] {
    try {
      if (const std::shared_ptr<SharedDataset> dataset = suspect.dataset.lock()) {
        dataset->Use(
            [&](Dataset& data) { DatasetReader::Of(data)->Blame(*suspect.batch, kLoopFailed); });
      }
    } catch (const std::exception&) {
      // The client is closed, or its process has forked.
    }
  });
}

// One `for` loop. Python tells an iterator that its loop was left only by dropping it, and only a
// destructor in C can then see whether an exception is on its way.
class Loop {
 public:
  // A loop that is still going on is left, or its unpushed batch would be skipped.
  explicit Loop(const DatasetHandle& handle) : owner_(nb::find(handle)), dataset_(&*handle) {
    if (shared().is_in_loop) {
      WithoutGil([this] { shared().Use([](Dataset& data) { data.HandBack(); }); });
    }
    shared().is_in_loop = true;
    number_ = ++shared().loops;
    LastSuspect().dataset.reset();
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop() {
    PyObject* const raised = PyErr_Occurred();
    const auto is = [raised](PyObject* kind) {
      return raised != nullptr && PyErr_GivenExceptionMatches(raised, kind) != 0;
    };
    End(is(PyExc_Exception) && !is(PyExc_StopIteration), /*is_in_doubt=*/is(PyExc_GeneratorExit));
  }

  void CheckIsNewest() const {
    if (number_ == shared().loops) return;
    Fail("a later loop over the dataset has begun (each thread must open the dataset for itself)");
  }

  // Returns whether it was going on. Its batches may still be pushed.
  bool Finish() { return number_ == shared().loops && std::exchange(shared().is_in_loop, false); }

  void Leave(bool failed) { End(failed, /*is_in_doubt=*/false); }

  // The newest batches, which the loop's body has not seen and so cannot have failed on.
  size_t read_ahead = 0;

 private:
  SharedDataset& shared() const { return **dataset_; }

  void End(bool failed, bool is_in_doubt) {
    if (!Finish()) return;
    const Suspect last = {.batch = LastSuspect().batch};
    std::shared_ptr<const BatchData> left;
    TidyWithoutGil([&, blameless = read_ahead] {
      try {
        shared().Use([&](Dataset& data) {
          DatasetReader& reader = *DatasetReader::Of(data);
          if (is_in_doubt) left = reader.OldestSeen(blameless);
          failed |= left && last.IsAt(*left);
          reader.HandBack(failed ? kLoopFailed : "", blameless);
        });
      } catch (const std::exception&) {
        // A forked child has nothing to hand back, and a closed client has done that.
      }
    });
    if (!left) return;
    LastSuspect() = {.batch = left};
    if (!failed && left->refusal.empty()) LastSuspect().dataset = *dataset_;
  }

  nb::object owner_;
  const std::shared_ptr<SharedDataset>* dataset_;
  uint64_t number_ = 0;
};

}  // namespace

void BindLoops(nb::module_& module) {
  nb::class_<Loop>(module, "Loop")
      .def(nb::init<const DatasetHandle&>())
      .def_rw("read_ahead", &Loop::read_ahead)
      .def("check_is_newest", &Loop::CheckIsNewest)
      .def("finish", &Loop::Finish)
      .def("leave", &Loop::Leave);
  module.def("blame_suspect", BlameSuspect);
}

}  // namespace gradwell::python

// Numbers and times in words. A quantity that is not known is a dash.

export const UNKNOWN = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const day = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

const orUnknown = (format) => (number) => (number == null ? UNKNOWN : format(number));

export const count = orUnknown((number) => whole.format(number));
export const brief = orUnknown((number) => compact.format(number));
export const percent = orUnknown((share) => `${Math.floor(100 * share)}%`);
export const clock = (seconds) => timeOfDay.format(1000 * seconds);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function counted(number, one, many = `${one}s`) {
  return `${count(number)} ${number === 1 ? one : many}`;
}

// A logged value, which may be of any size. JSON has null for one that is not finite.
export function value(number, digits = 4) {
  if (number == null) return "not finite";
  const size = Math.abs(number);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) {
    return Number(number.toPrecision(digits)).toExponential();
  }
  return size >= 10 ** digits ? count(number) : String(Number(number.toPrecision(digits)));
}

export const size = orUnknown((bytes) => {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes / 0.9995, 1)) / 3), units.length - 1);
  return `${(bytes / 1000 ** power).toFixed(power > 0 ? 1 : 0)} ${units[power]}`;
});

export const duration = orUnknown((seconds) => {
  const both = (ones, unit, per, smaller) => {
    const rounded = Math.round(ones * per);
    const rest = rounded % per;
    return `${(rounded - rest) / per} ${unit}${rest > 0 ? ` ${rest} ${smaller}` : ""}`;
  };
  if (seconds <= 0) return "0 s";
  if (seconds < 0.000995) return `${Math.round(1e6 * seconds)} µs`;
  if (seconds < 0.995) return `${Math.round(1e3 * seconds)} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  if (seconds < 59.5) return `${Math.round(seconds)} s`;
  if (seconds < 3570) return both(seconds / 60, "min", 60, "s");
  if (seconds < 84600) return both(seconds / 3600, "h", 60, "min");
  return both(seconds / 86400, "d", 24, "h");
});

// A time, with its date unless that is the date of `now`.
export function moment(seconds, now) {
  const date = day.format(1000 * seconds);
  return date === day.format(1000 * now) ? clock(seconds) : `${date}, ${clock(seconds)}`;
}

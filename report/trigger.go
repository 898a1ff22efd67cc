package report

// TriggerEvent is the Name of the TypeEvent for a call or an event at which "gouprobe record --trigger" has
// written the recording. Its first value is the "trigger". For a call with a duration, the second is its "dur" in ns.
const TriggerEvent = "gouprobe:trigger"

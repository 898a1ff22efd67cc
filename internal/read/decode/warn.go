package decode

import "github.com/gouprobe/gouprobe/internal/binary/names"

// WarnOnce returns an Options.Warn that passes each text on once, escaped. warn may be nil.
func WarnOnce(warn func(string)) func(string) {
	const maxWarnings = 1000
	warned := map[string]bool{}
	return func(text string) {
		if warn != nil && !warned[text] && len(warned) < maxWarnings {
			warned[text] = true
			warn(names.Escape(text))
		}
	}
}

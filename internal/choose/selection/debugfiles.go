package selection

import (
	"fmt"
	"slices"
	"strings"
)

// missingDebugFiles names the files that the object refers to for the debug data of the chosen
// functions, and that were not found. It returns "" if there are none.
func (c *Choice) missingDebugFiles() string {
	var missing []string
	if name := c.File.MissingDebugFile(); name != "" {
		missing = append(missing, name)
	}
	note := func(name string) {
		if name != "" && !slices.Contains(missing[max(0, len(missing)-1):], name) {
			missing = append(missing, name)
		}
	}
	for _, fn := range c.Funcs {
		note(c.Info.MissingSplitFile(fn.Entry()))
	}
	for _, r := range c.Requests {
		note(c.Info.MissingSplitFile(r.Addr))
	}
	slices.Sort(missing)
	if missing = slices.Compact(missing); len(missing) == 0 {
		return ""
	}
	list := strings.Join(missing[:min(len(missing), maxListed)], ", ")
	if more := len(missing) - maxListed; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Sprintf("values are missing in %s, because its debug data was not found or is from another build: %s; "+
		"--debug-dir names a folder to look in", c.File.Path, list)
}

package rules_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// Each layer must do without the packages that docs/architecture.md puts above or beside it.
func TestLayers(t *testing.T) {
	const engines = "internal/uprobe/... internal/patch/... record/..."
	for layer, forbidden := range map[string]string{
		"internal/binary/...":    engines + " internal/choose/... internal/schema/... internal/read/... internal/view/... report",
		"internal/choose/...":    engines + " internal/read/... internal/view/... report",
		"internal/schema/...":    engines + " internal/choose/... internal/read/... internal/view/... report",
		"internal/read/...":      engines + " internal/choose/... internal/view/... report",
		"report":                 engines + " internal/choose/... internal/view/...",
		"internal/view/...":      engines + " internal/choose/...",
		"record/internal/engine": "internal/uprobe/... record/internal/uprobe/... internal/patch/... record/internal/patch/...",
		"internal/patch/...":     "internal/uprobe/... record/... internal/read/... report",
		"record/internal/patch":  "internal/uprobe/... record/internal/uprobe/... internal/read/... report",
		"record/internal/uprobe": "internal/patch/... record/internal/patch/... internal/read/... report",
	} {
		list := func(flag, patterns string) []string {
			args := []string{"list", "-C", testenv.Root(), flag}
			for pattern := range strings.FieldsSeq(patterns) {
				args = append(args, "./"+pattern)
			}
			return strings.Fields(testenv.Output(t, "go", args...))
		}
		used := list("-deps", layer)
		for _, path := range list("-find", forbidden) {
			if slices.Contains(used, path) {
				t.Errorf("%s depends on %s", layer, path)
			}
		}
	}
}

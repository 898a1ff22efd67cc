package output

import (
	"fmt"
	"os"
)

// TempFile returns a scratch file that has no name, and so is gone once it is closed.
func TempFile() (*os.File, error) {
	f, err := os.CreateTemp("", "gouprobe")
	if err != nil {
		return nil, fmt.Errorf("no scratch file: %w; set TMPDIR to a folder with room", err)
	}
	_ = os.Remove(f.Name())
	return f, nil
}

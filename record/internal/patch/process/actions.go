package process

import (
	"encoding/binary"
	"io"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/undo"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Call makes a system call in another process.
type Call func(number uint64, args ...uint64) (uint64, error)

// Actions changes what a process does on the signals of a crash.
type Actions struct {
	Call   Call
	Memory undo.Memory
	// Buffer is the address of room for a stub.Action, which the process can write to.
	Buffer uint64
}

// Watch makes a routine the handler of each signal that has its default action.
func (a Actions) Watch(handler uint64) error {
	return a.change(func(old stub.Action) (stub.Action, bool) {
		return stub.Action{Handler: handler, Flags: stub.CrashFlags, Restorer: old.Flags, Mask: old.Mask}, old.Handler == 0
	})
}

// Restore gives each signal whose handler is a routine its default action back.
func (a Actions) Restore(isRoutine func(uint64) bool) error {
	return a.change(func(old stub.Action) (stub.Action, bool) {
		return stub.Action{Flags: old.Restorer, Mask: old.Mask}, isRoutine(old.Handler)
	})
}

func (a Actions) change(replace func(old stub.Action) (stub.Action, bool)) error {
	const maskSize = 8
	for _, signal := range probetab.CrashSignals {
		var action stub.Action
		_, err := a.Call(unix.SYS_RT_SIGACTION, uint64(signal), 0, a.Buffer, maskSize)
		if err == nil {
			err = binary.Read(io.NewSectionReader(a.Memory, int64(a.Buffer), int64(unsafe.Sizeof(action))), le, &action)
		}
		if action, differs := replace(action); err == nil && differs {
			if err = binary.Write(io.NewOffsetWriter(a.Memory, int64(a.Buffer)), le, action); err == nil {
				_, err = a.Call(unix.SYS_RT_SIGACTION, uint64(signal), a.Buffer, 0, maskSize)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

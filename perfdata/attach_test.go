package perfdata

import (
	"bytes"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/schema/attachment"
)

func attached(recording []byte, attachments ...[]byte) ([]byte, error) {
	var out bytes.Buffer
	err := attachment.Copy(&out, io.NewSectionReader(bytes.NewReader(recording), 0, int64(len(recording))), attachments)
	return out.Bytes(), err
}

// checkAttaching adds attachments, and then takes them away.
func checkAttaching(t *testing.T, recording []byte) {
	want := [][]byte{noise(1, 3*noteChunkSize+5), []byte("x")}
	with, err := attached(recording, want...)
	must(t, err)
	before, after := readAll(bytes.NewReader(recording), ReaderOptions{}), readAll(bytes.NewReader(with), ReaderOptions{})
	must(t, after.err)
	if !slices.EqualFunc(attachment.Of(after.Reader), want, bytes.Equal) {
		t.Error("the attachments differ")
	}
	sameRecord := func(a, b Record) bool { return bytes.Equal(a.Bytes, b.Bytes) }
	sameEvent := func(a, b *Event) bool { return a.Name == b.Name && a.Attr == b.Attr && slices.Equal(a.IDs, b.IDs) }
	if !slices.EqualFunc(before.records, after.records, sameRecord) || !slices.EqualFunc(before.Events(), after.Events(), sameEvent) ||
		!reflect.DeepEqual(before.Info(), after.Info()) || !reflect.DeepEqual(before.BuildIDs(), after.BuildIDs()) ||
		len(before.warnings) != len(after.warnings) || before.Lossless() != after.Lossless() {
		t.Errorf("the recording reads differently, with the warnings %q", after.warnings)
	}
	if without, err := attached(with); err != nil || !bytes.Equal(without, recording) {
		t.Errorf("taking the attachments away does not give the recording: %v", err)
	}
}

func TestAttachmentsLeaveARecordingAsItIs(t *testing.T) {
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			whole := story(t, m, 20, 100)
			checkAttaching(t, whole)
			checkAttaching(t, whole[:len(whole)*3/4])
		})
	}
}

func TestAttachmentsInPublicRecordings(t *testing.T) {
	for name := range sharedFiles(t) {
		t.Run(name, func(t *testing.T) { checkAttaching(t, readFile(t, testenv.Shared(t, "perfdata/"+name))) })
	}
}

func FuzzAttach(f *testing.F) {
	for _, m := range modes {
		f.Add(story(f, m, 2, 10))
	}
	f.Fuzz(func(t *testing.T, recording []byte) {
		with, err := attached(recording, []byte("x"))
		if err == nil && len(with) > len(recording)+minNoteRecord {
			t.Errorf("%d bytes have become %d", len(recording), len(with))
		}
	})
}

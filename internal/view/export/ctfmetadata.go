package export

import (
	"fmt"
	"io"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/perfdata"
)

// ctfPreamble describes what [ctfTrace.writePacket] and [ctfTrace.appendEvent] write. Readers drop the
// first underscore of a field's name, which keeps it apart from the language's keywords.
// Trace Compass looks for LTTng-UST's events and contexts only if the domain and the tracer are
// LTTng-UST's (validate and getLayoutFromEnv in LttngUstTrace).
const ctfPreamble = `/* CTF 1.8 */

typealias integer { size = 8; align = 8; signed = false; } := uint8_t;
typealias integer { size = 32; align = 8; signed = false; } := uint32_t;
typealias integer { size = 32; align = 8; signed = true; } := int32_t;
typealias integer { size = 64; align = 8; signed = false; } := uint64_t;
typealias integer { size = 64; align = 8; signed = true; } := int64_t;
typealias integer { size = 64; align = 8; signed = false; base = 16; } := address_t;
typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := float64_t;

trace {
	major = 1;
	minor = 8;
	uuid = "%s";
	byte_order = le;
	packet.header := struct {
		uint32_t magic;
		uint8_t uuid[16];
		uint32_t stream_id;
	};
};

env {
	domain = "ust";
	tracer_name = "lttng-ust";
	tracer_major = 2;
	tracer_minor = 13;
	producer = "gouprobe";
%s};

clock {
	name = "monotonic";
	freq = 1000000000;
%s};

typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } := timestamp_t;

stream {
	id = 0;
	packet.context := struct {
		timestamp_t timestamp_begin;
		timestamp_t timestamp_end;
		uint64_t content_size;
		uint64_t packet_size;
		uint64_t packet_seq_num;
		uint64_t events_discarded;
	};
	event.header := struct {
		uint32_t id;
		timestamp_t timestamp;
	};
	event.context := struct {
		int32_t _vpid;
		int32_t _vtid;
		string _procname;
		int32_t _tid;
		int32_t _cpu;
	};
};
`

var ctfTypes = [...]string{
	typeInt: "int64_t", typeUint: "uint64_t", typeAddress: "address_t", typeUnread: "address_t", typeFloat: "float64_t", typeText: "string",
}

var ctfEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func ctfString(s string) string { return `"` + ctfEscapes.Replace(names.Escape(s)) + `"` }

func (t *ctfTrace) writeMetadata(w io.Writer, info perfdata.Info) error {
	env := fmt.Sprintf("\tlost_samples = %d;\n\tdropped_returns = %d;\n", t.events.Lost(), t.events.Dropped())
	if info.Hostname != "" {
		env += fmt.Sprintf("\thostname = %s;\n", ctfString(info.Hostname))
	}
	clock := ""
	if c := info.Clock; c != nil && c.Wall >= c.Time {
		clock = fmt.Sprintf("\toffset_s = %d;\n\toffset = %d;\n\tabsolute = true;\n", (c.Wall-c.Time)/1e9, (c.Wall-c.Time)%1e9)
	}
	u := t.uuid[:]
	b := fmt.Appendf(nil, ctfPreamble, fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:]), env, clock)
	for _, class := range t.classes {
		b = fmt.Appendf(b, "\nevent {\n\tname = %s;\n\tid = %d;\n\tstream_id = 0;\n\tfields := struct {\n", ctfString(class.name), class.id)
		for i, name := range class.fields {
			if class.types[i] != typeNone {
				b = fmt.Appendf(b, "\t\t%s _%s;\n", ctfTypes[class.types[i]], name)
			}
		}
		if class.listsInexact {
			b = fmt.Appendf(b, "\t\tstring _%s;\n", inexactField)
		}
		b = append(b, "\t};\n};\n"...)
	}
	_, err := w.Write(b)
	return err
}

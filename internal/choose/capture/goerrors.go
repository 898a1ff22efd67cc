package capture

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// goError describes the Error method of a type of the standard library, or the String method of an address.
type goError struct {
	name  string // as in the debug data
	parts []goPart
	wraps []string // the types whose messages are read for its inner errors; others may come with those
}

// goPart is a value.GoPart whose field is a member with a name, or else the value itself.
type goPart struct {
	value.GoPart
	member string
}

func part(text string, field value.GoField, member string) goPart {
	return goPart{value.GoPart{Text: text, Field: field}, member}
}

func literal(text string) goPart          { return part(text, "", "") }
func goString(text, member string) goPart { return part(text, value.GoString, member) }
func goQuoted(text, member string) goPart { return part(text, value.GoQuoted, member) }

func (p goPart) optional() goPart {
	p.Optional = true
	return p
}

func (p goPart) otherwise(text string) goPart {
	p.Otherwise = &text
	return p
}

var (
	cause       = part(": ", value.GoError, "Err")
	plainErrors = []string{"syscall.Errno", "*errors.errorString"}
	goAddresses = []string{"*net.TCPAddr", "*net.UDPAddr", "*net.UnixAddr"}
)

// goErrors has the commonest first, since a site may have room only for their reads.
var goErrors = []goError{
	{name: "*errors.errorString", parts: []goPart{goString("", "s")}},
	{name: "*fmt.wrapError", parts: []goPart{goString("", "msg")}},
	{name: "*fmt.wrapErrors", parts: []goPart{goString("", "msg")}},
	{name: "syscall.Errno", parts: []goPart{part("", value.GoErrno, "")}},
	{"*io/fs.PathError", []goPart{goString("", "Op"), goString(" ", "Path"), cause}, plainErrors},
	{"*strconv.NumError", []goPart{goString("strconv.", "Func"), literal(": "), goQuoted("parsing ", "Num"), cause}, plainErrors},
	{"*os.SyscallError", []goPart{goString("", "Syscall"), cause}, plainErrors},
	{"*os/exec.Error", []goPart{goQuoted("exec: ", "Name"), cause}, plainErrors},
	{"*os.LinkError", []goPart{goString("", "Op"), goString(" ", "Old"), goString(" ", "New"), cause}, plainErrors},
	{"*errors.joinError", []goPart{part("", value.GoErrors, "errs")}, plainErrors},
	{"*net.OpError", []goPart{
		goString("", "Op"), goString(" ", "Net").optional(), part(" ", value.GoAddress, "Source").optional(),
		part("->", value.GoAddress, "Addr").optional().otherwise(" "), cause,
	}, []string{"*os.SyscallError"}},
	{"*net/url.Error", []goPart{goString("", "Op"), goQuoted(" ", "URL"), cause}, plainErrors},
	{name: "*net.DNSError", parts: []goPart{goString("lookup ", "Name"), goString(" on ", "Server").optional(), goString(": ", "Err")}},
	{name: "*net.AddrError", parts: []goPart{goString("address ", "Addr").optional(), goString(": ", "Err").otherwise("")}},
	{name: "*net.ParseError", parts: []goPart{goString("invalid ", "Type"), goString(": ", "Text")}},
	{name: "net.UnknownNetworkError", parts: []goPart{goString("unknown network ", "")}},
	{name: "net.InvalidAddrError", parts: []goPart{goString("", "")}},
	{name: "*net.timeoutError", parts: []goPart{literal("i/o timeout")}},
	{name: "net.canceledError", parts: []goPart{literal("operation was canceled")}},
	{name: "internal/poll.errNetClosing", parts: []goPart{literal("use of closed network connection")}},
	{name: "*internal/poll.DeadlineExceededError", parts: []goPart{literal("i/o timeout")}},
	{name: "context.deadlineExceededError", parts: []goPart{literal("context deadline exceeded")}},
	{name: "net/url.EscapeError", parts: []goPart{goQuoted("invalid URL escape ", "")}},
	{name: "*net/http.ProtocolError", parts: []goPart{goString("", "ErrorString")}},
	{name: "*net/http.MaxBytesError", parts: []goPart{literal("http: request body too large")}},
	{name: "net/textproto.ProtocolError", parts: []goPart{goString("", "")}},
	{name: "*encoding/json.SyntaxError", parts: []goPart{goString("", "msg")}},
	{name: "*encoding/json.UnsupportedValueError", parts: []goPart{goString("json: unsupported value: ", "Str")}},
	{name: "*encoding/xml.SyntaxError", parts: []goPart{part("XML syntax error on line ", value.GoInt, "Line"), goString(": ", "Msg")}},
	{name: "encoding/base64.CorruptInputError", parts: []goPart{part("illegal base64 data at input byte ", value.GoInt, "")}},
	{name: "encoding/base32.CorruptInputError", parts: []goPart{part("illegal base32 data at input byte ", value.GoInt, "")}},
	{name: "compress/flate.CorruptInputError", parts: []goPart{part("flate: corrupt input before offset ", value.GoInt, "")}},
	{name: "crypto/aes.KeySizeError", parts: []goPart{part("crypto/aes: invalid key size ", value.GoInt, "")}},
	{name: "*regexp/syntax.Error", parts: []goPart{goString("error parsing regexp: ", "Code"), goString(": `", "Expr"), literal("`")}},
	{name: "os/user.UnknownUserError", parts: []goPart{goString("user: unknown user ", "")}},
	{name: "runtime.errorString", parts: []goPart{goString("runtime error: ", "")}},
	{name: "runtime.errorAddressString", parts: []goPart{goString("runtime error: ", "msg")}},
	{name: "runtime.plainError", parts: []goPart{goString("", "")}},
}

var goAddressTypes = []goError{
	{name: "*net.TCPAddr", parts: []goPart{part("", value.GoEndpoint, "IP")}},
	{name: "*net.UDPAddr", parts: []goPart{part("", value.GoEndpoint, "IP")}},
	{name: "*net.UnixAddr", parts: []goPart{goString("", "Name")}},
}

func goErrorNamed(name string) goError {
	for _, list := range [][]goError{goErrors, goAddressTypes} {
		if i := slices.IndexFunc(list, func(e goError) bool { return e.name == name }); i >= 0 {
			return list[i]
		}
	}
	return goError{}
}

// message returns the parts of the message for this program's type t. It returns none if the type's members
// or the program's constants are not as described, since another release of Go may have changed them.
func (e goError) message(t *debuginfo.Type, constants []byte) (parts []value.GoPart) {
	if t = t.Strip(); t.Kind == debuginfo.Pointer {
		t = t.Elem().Strip()
	}
	for _, p := range e.parts {
		member := debuginfo.Member{Type: t}
		if p.member != "" {
			i := slices.IndexFunc(t.Members(), func(m debuginfo.Member) bool { return m.Name == p.member })
			if i < 0 {
				return nil
			}
			member = t.Members()[i]
		}
		if !holds(member.Type.Strip(), p.Field) || p.Field == value.GoEndpoint && !isEndpoint(t) || !bytes.Contains(constants, []byte(p.Text)) {
			return nil
		}
		p.Offset = int(member.Offset)
		parts = append(parts, p.GoPart)
	}
	return parts
}

// holds reports whether a stripped type can be shown as that kind of field.
func holds(t *debuginfo.Type, field value.GoField) bool {
	switch field {
	case value.GoString, value.GoQuoted:
		return t.GoKind == reflect.String
	case value.GoInt, value.GoErrno:
		return t.Kind == debuginfo.Basic && t.Size() == 8
	case value.GoError, value.GoAddress:
		return t.Name == "runtime.iface"
	case value.GoErrors, value.GoEndpoint:
		return t.GoKind == reflect.Slice
	}
	return true
}

func isEndpoint(t *debuginfo.Type) bool {
	return slices.EqualFunc(t.Members(), []string{"IP", "Port", "Zone"}, func(m debuginfo.Member, name string) bool { return m.Name == name })
}

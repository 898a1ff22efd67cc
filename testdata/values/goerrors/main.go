// Prints the type and the message of errors of the standard library, and passes each to tError.
// Then it passes damaged values to other functions. The "//=" lines are the listing of those.
package main

import (
	"compress/flate"
	"context"
	"crypto/aes"
	"encoding/base32"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"regexp/syntax"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

//go:noinline
func tError(e error) (int, error) { return 1, e }

//go:noinline
func dError(e error) {}

//go:noinline
func dAny(a any) {}

//go:noinline
func dStrings(s []string, d time.Duration) {}

func second[T any](_ T, err error) error { return err }

func recovered(f func()) (err error) {
	defer func() { err = recover().(error) }()
	f()
	return nil
}

// acrossPages returns an address whose empty zone starts a page of zeros. The heap has such a one now and then.
func acrossPages(port int) *net.TCPAddr {
	pages, _ := syscall.Mmap(-1, 0, 2*4096, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	address := (*net.TCPAddr)(unsafe.Pointer(&pages[4096-unsafe.Offsetof(net.TCPAddr{}.Zone)]))
	address.Port = port
	return address
}

func libraryErrors() []error {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	late, cancel := context.WithTimeout(context.Background(), -1)
	defer cancel()
	near, far := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 4000}, &net.UDPAddr{IP: net.IPv6loopback, Port: 53}
	refused := os.NewSyscallError("connect", syscall.ECONNREFUSED)
	zero := 0
	return []error{
		nil, io.EOF, fmt.Errorf("load: %w", io.EOF), fmt.Errorf("%w, %w", io.EOF, io.ErrNoProgress), syscall.ENOENT, syscall.Errno(4000),
		os.Chdir("/no/such"), second(strconv.Atoi("x\n")), refused, second(exec.LookPath("no-such-program")), os.Rename("/no/a", "/no/b"),
		errors.Join(io.EOF, syscall.EPIPE), second(url.Parse(":")), second(url.QueryUnescape("%zz")),
		&net.OpError{Op: "dial", Net: "tcp", Addr: near, Err: refused}, &net.OpError{Op: "read", Source: near, Addr: far, Err: os.ErrDeadlineExceeded},
		&net.OpError{Op: "dial", Net: "unix", Addr: &net.UnixAddr{Name: "/run/a"}, Err: net.ErrClosed}, &net.OpError{Op: "listen", Addr: &net.TCPAddr{Port: 80}, Err: io.EOF},
		&net.OpError{Op: "listen", Addr: acrossPages(80), Err: io.EOF}, &net.OpError{Op: "listen", Addr: &net.TCPAddr{IP: make(net.IP, 4096)[:4]}, Err: io.EOF},
		&net.DNSError{Name: "a.example", Err: "no such host"}, &net.DNSError{Name: "a.example", Server: "b", Err: "refused"},
		&net.AddrError{Err: "missing port"}, &net.AddrError{Err: "missing port", Addr: "a"}, &net.ParseError{Type: "IP address", Text: "x"},
		net.UnknownNetworkError("x"), net.InvalidAddrError("x"), net.ErrClosed, os.ErrDeadlineExceeded, late.Err(), ended.Err(),
		http.ErrNotSupported, &http.MaxBytesError{}, textproto.ProtocolError("short"), json.Unmarshal([]byte("{x"), new(any)),
		&json.UnsupportedValueError{Str: "NaN"}, &xml.SyntaxError{Msg: "bad", Line: 3}, base64.CorruptInputError(4), base32.CorruptInputError(5),
		flate.CorruptInputError(6), aes.KeySizeError(7), second(syntax.Parse("a(", syntax.Perl)), user.UnknownUserError("x"),
		recovered(func() { zero /= zero }), recovered(func() { close(chan int(nil)) }),
	}
}

func forged[T any](words ...uintptr) T { return *(*T)(unsafe.Pointer(&words[0])) }

func firstWord[T any](v T) uintptr { return *(*uintptr)(unsafe.Pointer(&v)) }

func main() {
	for _, e := range libraryErrors() {
		shown := map[string]any{"tag": "nil"}
		if e != nil {
			shown = map[string]any{"tag": fmt.Sprintf("%T", e), "value": e.Error()}
		}
		_ = json.NewEncoder(os.Stdout).Encode(shown)
		_, _ = tError(e)
	}

	debug.SetGCPercent(-1) // the collector must not see the pointers below
	pages, _ := syscall.Mmap(-1, 0, 4096, syscall.PROT_NONE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	dangling, wild := firstWord(pages)+1024, uintptr(0xdeadbeefdeadbee0)
	plain, path := firstWord(io.EOF), firstWord[error](&os.PathError{})

	dError(forged[error](dangling, dangling))
	//= main.dError e=PTR<unreadable>
	dError(forged[error](wild, wild))
	//= main.dError e=PTR<unreadable>
	dError(forged[error](plain, dangling))
	//= main.dError e=*errors.errorString(PTR<empty or unreadable>)
	dError(forged[error](plain, wild))
	//= main.dError e=*errors.errorString(PTR<unreadable>)
	dError(forged[error](path, 0))
	//= main.dError e=*fs.PathError(NULL)
	dError(&os.PathError{Op: "open", Path: forged[string](dangling, 5), Err: io.EOF})
	//= main.dError e=*fs.PathError("open "...)
	broken := &os.SyscallError{Syscall: "read"}
	broken.Err = forged[error](wild, wild)
	dError(broken)
	//= main.dError e=*os.SyscallError("read: "...)

	dAny(forged[any](firstWord[any](1000), dangling))
	//= main.dAny a=int(PTR<empty or unreadable>)
	dAny(forged[string](wild, 3))
	//= main.dAny a=string(PTR<unreadable>)
	dAny(struct{ a, b int }{1, 2})
	//= main.dAny a=struct { a int; b int }(...)

	dStrings([]string{"a", forged[string](dangling, 3), forged[string](0, 3)}, 1500*time.Millisecond)
	//= main.dStrings s=["a", PTR<empty or unreadable>, NULL] d=1.5s
	dStrings(forged[[]string](dangling, 2, 2), -1)
	//= main.dStrings s=PTR<empty or unreadable> d=-1ns
	dStrings(nil, 0)
	//= main.dStrings s=[] d=0s
}

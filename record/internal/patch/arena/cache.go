package arena

// On AMD's CPUs, groups of cores have a cache each. If the recorder keeps a chunk in another one than the
// thread's, writing to it again triples the cost of a call. So the recorder flushes each chunk that it has read.
var flushes = func() bool {
	const auth, clflushopt = 0x6874_7541, 1 << 23 // the start of "AuthenticAMD", and the instruction's bit
	lastLeaf, vendor := cpuid(0)
	_, features := cpuid(7)
	return vendor == auth && lastLeaf >= 7 && features&clflushopt != 0
}()

// flush takes some whole lines out of all caches.
//
//go:noescape
func flush(b []byte)

func cpuid(leaf uint32) (eax, ebx uint32)

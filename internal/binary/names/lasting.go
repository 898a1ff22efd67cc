package names

// Lasting returns a symbol without what changes from build to build: the hashes of Rust, and that which
// LLVM appends to a static function. It is for comparing, and not for showing.
func Lasting(symbol string) string {
	base, suffix := splitSuffix(symbol)
	if isRust(base) {
		return Full(symbol)
	}
	return base + suffix
}

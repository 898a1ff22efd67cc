// Package prototype describes the functions of libraries by their C declarations.
package prototype

// Set holds declarations by the names of their functions.
type Set struct{}

// Load returns the declarations that gouprobe ships, and those in some files, which take precedence.
func Load(paths []string) (*Set, error) { return &Set{}, nil }

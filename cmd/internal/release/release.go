// Package release names the version of a program.
package release

import "runtime/debug"

// Version is the one that the linker set, or else the module's, which go install records.
func Version(linked string) string {
	if linked != "" {
		return linked
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return build.Main.Version
	}
	return "dev"
}

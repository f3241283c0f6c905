// Package variables prepares the environment from which the programs read their flags.
package variables

import (
	"os"
	"strings"
)

// UnsetEmpty lets a template leave a setting blank. kong would take the empty text for its value.
func UnsetEmpty() {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); value == "" && strings.HasPrefix(name, "RINGLIMIT_") {
			_ = os.Unsetenv(name)
		}
	}
}

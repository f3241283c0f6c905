// Package rules tests rules on real nodes, from each source.
package rules

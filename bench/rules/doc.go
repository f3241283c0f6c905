// Package rules tests rules on real nodes, from each source, and measures what they cost.
package rules

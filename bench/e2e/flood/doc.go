// Package flood has ordinary clients ask a real node to hold too much, under a cap on its memory.
//
// The tests run at a tenth of their size, against a small budget. -scale 1 is the full size with default settings.
package flood

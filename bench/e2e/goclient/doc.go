// Package goclient tests policies through the Go client, on three real nodes. It has tests only.
package goclient

//go:build !linux

package disk

func dropFromCache(string) {}

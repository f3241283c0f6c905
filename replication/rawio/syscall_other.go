//go:build !linux

package rawio

import "syscall"

// Receive reads what a socket has. After an error it returns -1.
func Receive(fd uintptr, p []byte) (int, error) { return syscall.Read(int(fd), p) }

// Send writes what a socket takes. After an error it returns -1.
func Send(fd uintptr, p []byte) (int, error) { return syscall.Write(int(fd), p) }

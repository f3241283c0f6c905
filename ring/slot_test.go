package ring

import (
	"bytes"
	"fmt"
	"testing"
)

func TestSlotMatchesRedis(t *testing.T) {
	for key, want := range map[string]int{"": 0, "123456789": 0x31c3, "foo": 12182, "somekey": 11058, "foo{hash_tag}": 2515} {
		if got := Slot([]byte(key)); got != want {
			t.Errorf("Slot(%q) = %d, want %d", key, got, want)
		}
	}
}

func TestSlotHashesOnlyTheTag(t *testing.T) {
	for key, hashed := range map[string]string{
		"{acme}alice": "acme", "foo{}{bar}": "foo{}{bar}", "foo{{bar}}zap": "{bar",
		"foo{bar}{zap}": "bar", "}a{b": "}a{b", "{": "{", "a}{b}": "b",
	} {
		if got, want := Slot([]byte(key)), int(bitwiseCRC([]byte(hashed))%Slots); got != want {
			t.Errorf("Slot(%q) = %d, want %d", key, got, want)
		}
	}
}

func TestPartitionOf(t *testing.T) {
	for slot, want := range map[int]int{0: 0, 15: 0, 16: 1, Slots - 1: Partitions - 1} {
		if got := PartitionOf(slot); got != want {
			t.Errorf("PartitionOf(%d) = %d, want %d", slot, got, want)
		}
	}
}

func bitwiseCRC(p []byte) (crc uint16) {
	for _, b := range p {
		crc ^= uint16(b) << 8
		for range 8 {
			carry := crc&0x8000 != 0
			if crc <<= 1; carry {
				crc ^= 0x1021
			}
		}
	}
	return crc
}

func FuzzCRC(f *testing.F) {
	var key []byte
	for i := range 70 {
		key = append(key, byte(i*89+200))
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, p []byte) {
		if got, want := crc16(p), bitwiseCRC(p); got != want {
			t.Errorf("crc16(%x) = %x, want %x", p, got, want)
		}
	})
}

func BenchmarkSlot(b *testing.B) {
	for _, size := range []int{12, 36, 200} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			key := bytes.Repeat([]byte("k"), size)
			for b.Loop() {
				Slot(key)
			}
		})
	}
}

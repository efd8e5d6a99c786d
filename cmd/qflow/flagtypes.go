package main

import (
	"errors"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"qflow/internal/config"
)

// seconds is a flag for a time, written as in a flow file.
type seconds time.Duration

func (s *seconds) Set(text string) error {
	duration, err := config.ParseDuration(text)
	*s = seconds(duration)
	return err
}

func (s *seconds) String() string { return time.Duration(*s).String() }
func (*seconds) Type() string     { return "time" }

// byteSize is a flag for a number of bytes, with or without a unit.
type byteSize int64

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64/2 {
		return errors.New("write a size above 0, such as 268435456 or 256MiB")
	}
	*b = byteSize(size)
	return nil
}

func (b *byteSize) String() string { return humanize.IBytes(uint64(*b)) }
func (*byteSize) Type() string     { return "size" }

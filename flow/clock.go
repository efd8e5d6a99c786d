package flow

import (
	"math"
	"time"

	"qflow/node"
)

// A realClock is the monotonic time since an engine started.
type realClock struct {
	start  time.Time
	alarms []*time.Timer
}

type realAlarm struct {
	clock *realClock
	timer *time.Timer
}

func (c *realClock) Now() time.Duration { return time.Since(c.start) }

func (c *realClock) NewAlarm(ring func()) node.Alarm {
	timer := time.AfterFunc(math.MaxInt64, ring)
	c.alarms = append(c.alarms, timer)
	return realAlarm{c, timer}
}

// stop lets go of the nodes, which the runtime would keep until their alarms rang.
func (c *realClock) stop() {
	for _, timer := range c.alarms {
		timer.Stop()
	}
}

func (a realAlarm) Set(at time.Duration) { a.timer.Reset(at - a.clock.Now()) }

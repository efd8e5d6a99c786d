package logio

import (
	"testing"

	et "qflow/internal/endpointtest"
)

func TestFullDiskFailsTheMessage(t *testing.T) {
	et.WantFault(t, et.Ask(t, et.Persister(t, Classes()[0], et.Env(t), `{"URI": "/dev/full"}`), "x"), "-1", "no space left")
}

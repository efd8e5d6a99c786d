package database

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"qflow/internal/sqltext"
)

// MariaDB reads a time without its zone, and only warns: a comparison would be
// hours off, also in a DELETE. Nothing tells which parameters it takes for
// times, so its warnings are read after a statement that may have had one.

var zonedTime = regexp.MustCompile(`^\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+ ?(Z|[-+][\d:]+)$`)

const zoneAdvice = "to give this server a time with a zone, write TIMESTAMP '##field##' and send it as in 2024-03-10T23:30:00-05:00"

// zonesAtRisk are the arguments that would mean another time without their zone.
func (c *mysqlConn) zonesAtRisk(args []sqltext.Arg) (times []string) {
	for _, arg := range args {
		if zone := zoneOf(arg.Text); zone != "" && (!c.utc || strings.Trim(zone, "Z+-0:") != "") {
			times = append(times, arg.Text)
		}
	}
	return times
}

func zoneOf(text string) string {
	const shortest, longest = len("2006-01-02 15:04Z"), 40
	if shortest <= len(text) && len(text) <= longest && text[4] == '-' { // spares most values the match
		if match := zonedTime.FindStringSubmatch(text); match != nil {
			return match[1]
		}
	}
	return ""
}

// refusesZone reports whether the server's words are about a time that it cannot read.
func refusesZone(words string, args []sqltext.Arg) bool {
	return slices.ContainsFunc(args, func(arg sqltext.Arg) bool { return zoneOf(arg.Text) != "" && isAboutTime(words, arg.Text) })
}

func isAboutTime(words, time string) bool {
	return strings.Contains(words, "datetime value: '"+time+"'")
}

var errZoneDropped = errors.New("the server ignored the zone of a time: " + zoneAdvice)

// checkZones returns errZoneDropped if the last statement lost the zone of an argument.
func (c *mysqlConn) checkZones(ctx context.Context, args []sqltext.Arg) error {
	times := c.zonesAtRisk(args)
	if times == nil {
		return nil
	}
	rows, err := c.QueryContext(ctx, "SHOW WARNINGS", nil) // which MySQL cannot prepare
	if err != nil {
		return err
	}
	var all warnings
	if _, err := c.read(rows, &all); err != nil {
		return err
	}
	if slices.ContainsFunc(times, func(time string) bool { return isAboutTime(string(all), time) }) {
		return errZoneDropped
	}
	return nil
}

// warnings keeps the messages of SHOW WARNINGS.
type warnings []byte

func (*warnings) Columns([]Column) {}

func (w *warnings) Row(row []Value) error {
	*w = append(*w, row[len(row)-1].Data...)
	return nil
}

package javadate

import (
	"strings"
	"time"
)

const utcInFull = "Coordinated Universal Time"

// zoneHours are the zone names that can be read. One that several countries
// use, such as IST, is left out; those of North America mean that region.
var zoneHours = map[string]int{
	"Z": 0, "UT": 0, "UTC": 0, "GMT": 0,
	"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
	"AKST": -9, "AKDT": -8, "HST": -10,
	"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3,
	"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}

func utcName(zone part) string {
	switch {
	case zone.letter == 'X':
		return "Z"
	case zone.letter == 'Z':
		return "+0000"
	case zone.count >= 4:
		return utcInFull
	}
	return "UTC"
}

// cutZone reads a name, an offset such as +02, +0200 or +02:00, or both as in GMT+2:00.
func cutZone(text string) (offset time.Duration, rest string, ok bool) {
	if rest, found := cutPrefixFold(text, utcInFull); found {
		return 0, rest, true
	}
	end := 0
	for end < len(text) && isLetter(text[end]) {
		end++
	}
	name := strings.ToUpper(text[:end])
	if name == "" || name == "GMT" || name == "UTC" {
		if offset, rest, ok = cutOffset(text[end:]); ok {
			return offset, rest, true
		}
	}
	hours, ok := zoneHours[name]
	return time.Duration(hours) * time.Hour, text[end:], ok
}

func cutOffset(text string) (offset time.Duration, rest string, ok bool) {
	if text == "" || text[0] != '+' && text[0] != '-' {
		return 0, "", false
	}
	hours, digits := leadingNumber(text[1:], 2)
	rest = text[1+digits:]
	afterColon := strings.TrimPrefix(rest, ":")
	minutes, minuteDigits := leadingNumber(afterColon, 2)
	if minuteDigits == 2 {
		rest = afterColon[2:]
	}
	offset = time.Duration(hours)*time.Hour + time.Duration(minutes)*time.Minute
	if text[0] == '-' {
		offset = -offset
	}
	return offset, rest, digits > 0 && minuteDigits != 1 && hours < 24 && minutes < 60
}

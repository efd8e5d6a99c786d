package javadate

import "time"

// letters are all that a pattern may use.
const letters = "GyYMLwWDdFEuaHkKhmsSzZX"

// shortName is the length of a name such as Jan or Mon.
const shortName = 3

var (
	eras     = []string{"BC", "AD"}
	halves   = []string{"AM", "PM"}
	weekdays = []string{"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"}
	months   = []string{1: "January", "February", "March", "April", "May", "June", "July",
		"August", "September", "October", "November", "December"}
)

func namesOf(letter byte, count int) []string {
	switch {
	case letter == 'G':
		return eras
	case letter == 'a':
		return halves
	case letter == 'E':
		return weekdays
	case letter == 'M' && count >= shortName:
		return months
	}
	return nil
}

// valueOf is what a letter stands for at a time. Weeks are those of the US:
// they begin on Sunday, and the first is the one that holds the 1st.
func valueOf(letter byte, t time.Time) int {
	switch letter {
	case 'G':
		return min(max(t.Year(), 0), 1)
	case 'y':
		return max(t.Year(), 1-t.Year())
	case 'Y':
		return valueOf('y', endOfWeek(t))
	case 'M':
		return int(t.Month())
	case 'w':
		return (endOfWeek(t).YearDay() + 6) / 7
	case 'W':
		return (t.Day() + int(time.Saturday-t.Weekday()) + 6) / 7
	case 'D':
		return t.YearDay()
	case 'd':
		return t.Day()
	case 'F':
		return (t.Day() + 6) / 7
	case 'E':
		return int(t.Weekday())
	case 'u':
		return (int(t.Weekday())+6)%7 + 1
	case 'a':
		return t.Hour() / 12
	case 'H':
		return t.Hour()
	case 'k':
		return (t.Hour()+23)%24 + 1
	case 'K':
		return t.Hour() % 12
	case 'h':
		return (t.Hour()+11)%12 + 1
	case 'm':
		return t.Minute()
	case 's':
		return t.Second()
	}
	return t.Nanosecond() / int(time.Millisecond)
}

func endOfWeek(t time.Time) time.Time { return t.AddDate(0, 0, int(time.Saturday-t.Weekday())) }

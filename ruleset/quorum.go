package ruleset

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"qflow/internal/config"
)

// wholeShare is 100%, in millionths of a percent. Integers keep 7% of 100 from
// being rounded up to 8.
const wholeShare = 100_000_000

// A Quorum is the number of successes that a message needs. Its zero value needs all.
type Quorum struct {
	number int
	share  int64
}

// Needed is the number of successes needed of total sub-requests; never more than total.
func (q Quorum) Needed(total int) int {
	switch {
	case q.share > 0:
		return int((int64(total)*q.share + wholeShare - 1) / wholeShare)
	case q.number > 0:
		return min(q.number, total)
	}
	return total
}

// Number is the quorum as written, or 0 for a share or for all.
func (q Quorum) Number() int { return q.number }

var quorumType = config.Scalar(func(text string) (Quorum, error) {
	text = strings.TrimSpace(text)
	if percent, isShare := strings.CutSuffix(text, "%"); isShare {
		n, err := strconv.ParseFloat(strings.TrimSpace(percent), 64)
		if err == nil && n > 0 && n <= 100 {
			return Quorum{share: max(1, int64(math.Round(n*(wholeShare/100))))}, nil
		}
	} else if n, err := strconv.ParseInt(text, 10, 32); err == nil && n >= 0 {
		return Quorum{number: int(n)}, nil
	}
	return Quorum{}, errors.New(`write a whole number of successes (0 for all), or a share above "0%" and up to "100%"`)
}, "integer")

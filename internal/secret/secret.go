// Package secret hides credentials in what is logged, shown or recorded.
package secret

import (
	"regexp"
	"slices"

	"qflow/xqueue"
)

// Hidden stands in for a credential.
const Hidden = "***"

var (
	secretName  = regexp.MustCompile(`(?i)pass(word|wd|phrase)|^pass$|pwd|secret|token|credential|authorization|^(x-)?auth$|cookie|jwt|(api|access|private)[-_.]?key`)
	urlPassword = regexp.MustCompile(`(://[^/@\s:]*:)[^/\s]+@`)
)

// Mask returns the properties with the values hidden whose names suggest a
// credential, and with the password hidden in any URL.
func Mask(properties xqueue.Properties) xqueue.Properties {
	masked := slices.Clone(properties)
	for i, p := range masked {
		if secretName.MatchString(p.Name) {
			masked[i].Value = Hidden
		} else {
			masked[i].Value = urlPassword.ReplaceAllString(p.Value, "${1}"+Hidden+"@")
		}
	}
	return masked
}

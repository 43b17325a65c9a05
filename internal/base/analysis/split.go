package analysis

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A class is what a character does in splitting.
type class uint8

const (
	separator class = iota
	letter          // or digit
	mark            // belongs to the character before it
	ideograph       // of a script without spaces, in which about two make a word
	syllable        // of one in which it takes more
)

var grams = [...]uint8{ideograph: 2, syllable: 4}

var asciiClasses = func() (classes [256]class) {
	for c := range utf8.RuneSelf {
		if isWordy(rune(c)) {
			classes[c] = letter
		}
	}
	return classes
}()

func isWordy(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

// classAt returns the class and the size of the character at byte i, which may be the end.
func classAt(text string, i int) (class, int) {
	if i >= len(text) {
		return separator, 0
	}
	if text[i] < utf8.RuneSelf {
		return asciiClasses[text[i]], 1
	}
	switch r, size := utf8.DecodeRuneInString(text[i:]); {
	case r == 'ﾞ' || r == 'ﾟ':
		return mark, size
	case r == 'ʼ': // a letter to Unicode, but typed as an apostrophe
		return separator, size
	case !isWordy(r):
		if unicode.IsMark(r) || isInvisible(r) {
			return mark, size
		}
		return separator, size
	case r < 0xe00:
		return letter, size
	case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Hangul):
		if 0x1160 <= r && r <= 0x11ff { // the rest of a Hangul syllable that is spelt out
			return mark, size
		}
		return ideograph, size
	case r == 'ー' || r == 'ｰ' || unicode.In(r, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar):
		return syllable, size
	default:
		return letter, size
	}
}

// isInvisible is true of soft hyphens, joiners and variation selectors.
func isInvisible(r rune) bool {
	return r == 0xad || r == 0x200c || r == 0x200d || r == 0x2060 || unicode.Is(unicode.Variation_Selector, r)
}

// split visits each run of letters and digits, and each character of a script without spaces.
func split(text string, visit func(Word)) {
	var last Word
	for i, place := 0, uint32(0); i < len(text); {
		kind, size := classAt(text, i)
		start := i
		if i += size; kind == separator || kind == mark {
			continue
		}
		for {
			for kind == letter && i < len(text) && asciiClasses[text[i]] == letter {
				i++
			}
			if i == len(text) || text[i] < utf8.RuneSelf {
				break
			}
			next, size := classAt(text, i)
			if next != mark && (next != letter || kind != letter) {
				break
			}
			i += size
		}
		if i == start+1 {
			i += signs(text[start:])
		}
		// Between such characters, anything but the wrapping of a line ends a word.
		if kind != letter && last.Gram > 0 && strings.Trim(text[last.End:start], "\r\n") != "" {
			place++
		}
		last = Word{text[start:i], start, i, place, grams[kind]}
		visit(last)
		place++
		if i < len(text) && text[i] != ' ' {
			i += possessive(text[i:])
		}
	}
}

// signs returns the bytes after a lone letter that make it the name of a language, as in C++ and F#.
func signs(text string) int {
	switch rest := text[1:]; {
	case text[0] <= '9':
	case strings.HasPrefix(rest, "++"):
		return 2
	case strings.HasPrefix(rest, "#"):
		if r, _ := utf8.DecodeRuneInString(rest[1:]); r >= utf8.RuneSelf || !unicode.IsLetter(r) {
			return 1
		}
	}
	return 0
}

// possessive returns the bytes of the 's that text starts with, which is no word.
func possessive(text string) int {
	r, size := utf8.DecodeRuneInString(text)
	if r != '\'' && r != '’' && r != 'ʼ' || size == len(text) || text[size]|0x20 != 's' {
		return 0
	}
	if next, _ := classAt(text, size+1); next == letter || next == mark {
		return 0
	}
	return size + 1
}

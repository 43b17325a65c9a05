package freshettest_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-db/freshet"
)

// A textExample is a search, and a text with its highlights in brackets. One with none is no hit.
type textExample struct {
	freshet.Match
	marked string
}

func examplesOf(q freshet.Match, marked []string) (examples []textExample) {
	for _, text := range marked {
		examples = append(examples, textExample{q, text})
	}
	return examples
}

func inBox(query string, marked ...string) []textExample {
	return examplesOf(freshet.Match{Query: query}, marked)
}

func anyWord(text string, marked ...string) []textExample {
	return examplesOf(freshet.Match{Text: text}, marked)
}

func allWords(text string, marked ...string) []textExample {
	return examplesOf(freshet.Match{Text: text, All: true}, marked)
}

// numbered repeats a format with the numbers up to n.
func numbered(format string, n int) (text string) {
	for i := range n {
		text += fmt.Sprintf(format, i)
	}
	return text
}

// textExamples returns them by language.
func textExamples() map[string][]textExample {
	all := map[string][]textExample{
		"": slices.Concat(syntaxExamples(),
			anyWord("strasse", "ﬁne [Straße] ﬁne"), anyWord("bokmal", "bokmål"), anyWord("baker", "baker's"), anyWord("baker's", "[Baker’s]"),
			anyWord("timeout", "error:timeout"), anyWord("エディタ", "テキストエディタ"), inBox("京都", "[京都]の寺", "北京の都市"), anyWord("editor", "editors"),
			anyWord("istanbul", "[İstanbul]"), anyWord("İSTANBUL", "[istanbul]"), anyWord("ᏣᎳᎩ", "[ꮳꮃꭹ]", "[Ꮳꮃꭹ]"), anyWord("ꮳꮃꭹ", "[ᏣᎳᎩ]"),
		),
		"neutral": slices.Concat(syntaxExamples(), wordExamples(), unspacedExamples(), anyWord("editor", "editors")),
		"english": slices.Concat(wordExamples(),
			inBox("runni*", "[running]", "runs"), inBox("reade*", "[reader] [read]", "ready"), inBox("running*", "[runs]"), inBox(`"red shoe"`, "[red shoes]"),
		),
		// Some stemmers leave nothing of these.
		"turkish": anyWord("leri", "[leri]", "ları"),
	}
	// The stemmer of no other language joins the first word with all the rest.
	for language, forms := range map[string]string{
		"arabic": "كتاب الكتاب", "danish": "kærlig kærlighed kærlighedens kærligere", "dutch": "boom bomen", "english": "edit edits edited",
		"finnish": "talo talossa", "french": "cheval chevaux", "german": "bedeuten bedeutung bedeutungen", "hungarian": "ház házban", "irish": "bád mbád",
		"italian": "parlare parlavano", "norwegian": "bil bilane bilene", "portuguese": "falar falavam", "romanian": "copil copilului",
		"russian": "книга книгами", "spanish": "hablar hablábamos", "swedish": "flicka flickorna", "tamil": "நாடு நாடுகள்", "turkish": "kitap kitapları",
	} {
		words := strings.Fields(forms)
		all[language] = append(all[language], anyWord(words[0], "["+strings.Join(words, "] [")+"]")...)
	}
	return all
}

// wordExamples hold for any language.
func wordExamples() []textExample {
	long := strings.Repeat("x", 127)
	return slices.Concat(
		anyWord("strasse", "[Straße]"), anyWord("bokmal", "[BOKMÅL]", "[bokma\u030al]"), anyWord("bokmål", "[bokmal]"), anyWord("red", "[ＲＥＤ]", "[ℝed]", "red2", "redé"),
		anyWord("hotel", "l'[hôtel]"), anyWord("report 2024", "[report]_[2024].pdf"), anyWord("timeout", "error:[timeout]", "a—[timeout]…", "\u0301[timeout]"),
		anyWord("baker", "[baker]'s", "[baker]ʼs", "[baker]'"), anyWord("s", "baker's", "BAKER’S shop", "bakerʼs", "a '[s]", "a-[s]"), inBox(`"baker shop"`, "[baker's shop]"),
		anyWord("shea t ś", "o'[shea]", "don'[t]", "a'[s\u0301]"),
		anyWord("c++", "[C++] c c# c+"), anyWord("c#", "c++ c [C#]", "[c#]9", "[c#]。"), anyWord("c", "c++ c# [c]+ [c]#d"), anyWord("ab 9", "[ab]++ [9]# [9]++"),
		anyWord("ol aeg oeil dak dad thor lodz hal kir", "[øl] [æg] [œil] [đak] [ðad] [þor] [Łódź] [ħal] [kır]"),
		anyWord("οδος", "[ΟΔΌΣ]"), anyWord("كتب", "[كَتَبَ]"), anyWord("שלום", "[שָׁלוֹם]"), anyWord("еж", "[Ёж]"), anyWord("замок", "[за\u0301мок]"),
		anyWord("мои", "мой"), anyWord("कल", "[कल] कुल कला"), anyWord("ᏣᎳᎩ", "[ꮳꮃꭹ]"), anyWord("ǰa", "[J\u030cA]"),
		anyWord("ab", "[a\u00adb] [a\u200cb] [a\u200db] [a\u2060b] [a\ufe0fb]"),
		anyWord(long+"yz", "["+long+"yw]", long+"wz"), anyWord("ж"+long[2:]+"yz", "[ж"+long[2:]+"yw]", "ж"+long[2:]+"wz"), anyWord(long, "["+long+"ж]"),
		inBox("HÔT*", "[hotel] [hôtels] shot"), inBox("internationa*", "[internationally] internationx"),
	)
}

// unspacedExamples are in scripts that are indexed by the character.
func unspacedExamples() []textExample {
	return slices.Concat(
		anyWord("京都", "[京都]の寺", "北京の都市", "東[京都]", "京、都", "京 都", "[京\r\n都]", "[京都京都]"), anyWord("寺", "京都の[寺]"), anyWord("京 寺", "[京]都の[寺]"),
		anyWord("東京都", "[京都]", "[東京]", "[東京都]", "東の都"), anyWord("すし", "お[すし]や", "しす"), anyWord("京都go", "[京都go]", "[go]", "都"), anyWord("go", "京[go]都"),
		anyWord("エディタ", "テキスト[エディタ]", "[ｴﾃﾞｨﾀ]", "エディ"), anyWord("テキストエディタ", "[テキスト]", "キスト"), anyWord("パン屋", "[パン]", "本[屋]", "パ"),
		anyWord("パン", "[ﾊﾟﾝ]", "[ハ\u309aン]", "ハン"), anyWord("コーヒー", "[ｺｰﾋｰ]", "コピー"),
		anyWord("한국", "[한국]어", "[\u1112\u1161\u11ab\u1100\u116e\u11a8]", "국한"), anyWord("ภาษาไทย", "ใน[ภาษา]", "ภาพ"),
		anyWord("ລາວ", "ພາສາ[ລາວ]"), anyWord("ភាសា", "[ភាសា]ខ្មែរ"), anyWord("စာ", "မြန်မာ[စာ]"),
		inBox("テキストエディタ", "[テキストエディタ]", "テキストのエディタ"), allWords("東京都", "[東京都]", "東京の京都"), inBox("京都*", "[京都]府"),
		inBox(`"京 都"`, "[京、都]", "京都"), inBox("京、寺。都，府；市", "[市府都寺京]"), inBox(`"go 京"`, "[go京]", "[go 京]"), inBox(`"京 go"`, "[京go]", "[京 go]"),
		inBox("error:timeout", "[error timeout]", "timeout error"), inBox(`"京都京都" 都`, "[京都京都]"), inBox("東京都府 京", "[東京都府]"),
	)
}

// syntaxExamples hold with a language and without.
func syntaxExamples() []textExample {
	words, prefixes, blanks := numbered("w%d ", 64), numbered("p%d* ", 8), strings.Repeat(" ", 64<<10-len("red hat"))
	return slices.Concat(
		inBox("red shoes", "[shoes], [red]", "red"), inBox("red AND shoes", "[red] and [shoes]", "shoes"), inBox("red,hat;(blue)wool", "[wool] [blue] [hat] [red]"),
		inBox("red OR blue shoes", "[blue] [shoes]", "[shoes] or [red]", "red blue", "shoes"), inBox("red or blue", "red", "[blue] [or] [red]"),
		inBox("OR red", "red", "[red] [or]"), inBox("red OR", "[red]"), inBox(`red "OR" blue`, "red blue"), inBox("red -OR blue", "[red] [blue]", "red or blue"),
		inBox("red OR AND", "[and]"), inBox("red OR ! blue", "[blue]"), inBox("red OR -blue hat", "[red] [hat]", "hat", "red"), inBox("red -hat OR blue", "[red] [blue]", "red", "blue"),
		inBox(`"red shoes"`, "[red shoes]", "shoes red", "red wool shoes"), inBox(`hat "red shoes`, "[red shoes] [hat]", "shoes red hat"),
		inBox(`„red hat“ «blue wool» “a b”`, "[a b] [blue wool] [red hat]", "b a blue wool red hat", "a b wool blue red hat", "a b blue wool hat red"),
		inBox(`12" red hat`, "[hat] [red] [12]"), inBox(`"a a"`, "[a a a] b a"), inBox(`"a b" "b c"`, "[a b c]"),
		inBox("lea*", "[leather] [lea] plea le"), inBox(`"red sh"*`, "[red shoes]", "redder shoes", "shoes red"), inBox(`"red sh*"`, "[red shoes]"),
		inBox("red -boots", "[red]", "red boots"), inBox(`red -"rain boots"`, "[red] boots rain", "red rain boots"), inBox("red -boo*", "red boots"), inBox("red -(boots)", "[red]", "red boots"),
		inBox("-boots", "red"), inBox("--help", "[help]"), inBox("red - boots", "[red] [boots]"), inBox(`* "" -`, "red"),
		anyWord(`-red "blue hat" lea*`, "[red]", "[hat]", "leather"), allWords(`-red OR blue`, "[blue] [or] [red]", "blue red"), allWords("red ! hat", "[hat] [red]"),
		// What is past a limit is left out, and what is just within it is not.
		inBox(words+"hat", numbered("[w%d] ", 64), numbered("w%d ", 63)), inBox(`"`+words+`hat"`, "["+strings.TrimSpace(words)+"]", numbered("w%d ", 63)),
		inBox(prefixes+"ha*", numbered("[p%dx] ", 8)+"[ha]", numbered("p%dx ", 8)+"hat"), inBox("red"+blanks+" hats", "[red] [hat]"),
		anyWord(numbered("v%d ", 1100)+"red", "[v0] [red]"),
	)
}

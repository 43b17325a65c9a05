package freshettest_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// This file puts faults into a copy of the source.
//
// The site of a fault is the statement below the comment "//mutant:NAME". That is all
// that the engine has of it, and it goes wherever the statement goes. So nothing here
// or in the list of mutants names a file, a folder or an import path.

const (
	marker    = "//mutant:"
	mutantVar = "FRESHET_MUTANT"
)

// A site is a marked statement.
type site struct {
	file *sourceFile
	ast.Stmt
	on string // an expression that is true if this fault is switched on
}

// A splice is text to insert.
type splice struct {
	at   token.Pos
	text string
}

// An edit plants a fault. It only inserts, and within lines, so faults can nest, and
// the compiler's errors have the lines of the real file.
type edit func(site) ([]splice, error)

func wrap(n ast.Node, open, end string) []splice { return []splice{{n.Pos(), open}, {n.End(), end}} }

// before runs code ahead of the statement.
func before(code string) edit {
	return func(s site) ([]splice, error) { return wrap(s, "if "+s.on+" { "+code+" }; ", ""), nil }
}

// after runs code once the statement has run.
func after(code string) edit {
	return func(s site) ([]splice, error) { return wrap(s, "", "; if "+s.on+" { "+code+" }"), nil }
}

// instead runs code in place of the statement, which must declare nothing.
func instead(code string) edit {
	return func(s site) ([]splice, error) { return wrap(s, "if "+s.on+" { "+code+" } else { ", " }"), nil }
}

// skip leaves the statement out.
func skip() edit { return instead("") }

// force fixes the condition of an if statement.
func force(outcome bool) edit {
	return func(s site) ([]splice, error) {
		branch, ok := s.Stmt.(*ast.IfStmt)
		if !ok {
			return nil, errors.New("the statement is not an if")
		}
		return choose(s, branch.Cond, fmt.Sprint(outcome)), nil
	}
}

// swap gives an expression, which the statement has once, the value of another of
// the same type. Both are evaluated, so to replace a call, swap its function.
func swap(right, wrong string) edit {
	return func(s site) ([]splice, error) {
		want, err := parser.ParseExpr(right)
		if err != nil {
			return nil, err
		}
		var found []ast.Expr
		for n := range ast.Preorder(s.Stmt) {
			if e, ok := n.(ast.Expr); ok && types.ExprString(e) == types.ExprString(want) {
				found = append(found, e)
			}
		}
		if len(found) != 1 {
			return nil, fmt.Errorf("the statement has %s %d times, want once", right, len(found))
		}
		return choose(s, found[0], wrong), nil
	}
}

func choose(s site, right ast.Expr, wrong string) []splice {
	return wrap(right, "mutantChoice("+s.on+", "+wrong+", ", ")")
}

// switches is added to each package that has a site.
const switches = `package mutant

var mutant = os.Getenv("` + mutantVar + `")

func mutantChoice[T any](on bool, wrong, right T) T {
	if on {
		return wrong
	}
	return right
}
`

type sourceFile struct {
	*ast.File
	path    string
	text    []byte
	splices []splice
}

// A module is the source of the engine, without tests and side modules.
type module struct {
	fset    *token.FileSet
	sites   map[string]site
	imports map[string]string // the path of each package that it imports, by name
}

func readModule(root string) (*module, error) {
	m := &module{token.NewFileSet(), map[string]site{}, map[string]string{"os": "os"}}
	return m, filepath.WalkDir(root, func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == root {
			return err
		}
		if d.IsDir() {
			if _, err := os.Stat(filepath.Join(name, "go.mod")); err == nil || d.Name() == "testdata" || d.Name()[0] == '.' {
				return fs.SkipDir
			}
		} else if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			return m.read(name)
		}
		return nil
	})
}

func (m *module) read(name string) (err error) {
	f := &sourceFile{path: name}
	if f.text, err = os.ReadFile(name); err != nil {
		return err
	}
	mode := parser.ImportsOnly
	if bytes.Contains(f.text, []byte(marker)) {
		mode = parser.ParseComments
	}
	if f.File, err = parser.ParseFile(m.fset, name, f.text, mode); err != nil {
		return err
	}
	for _, spec := range f.Imports {
		imported := strings.Trim(spec.Path.Value, `"`)
		m.imports[path.Base(imported)] = imported
	}
	for _, group := range f.Comments {
		for _, comment := range group.List {
			fault, ok := strings.CutPrefix(comment.Text, marker)
			if !ok {
				continue
			}
			if other, twice := m.sites[fault]; twice {
				return fmt.Errorf("%s: %s is at %s too", m.fset.Position(comment.Pos()), comment.Text, m.fset.Position(other.Pos()))
			}
			stmt := m.statementBelow(f, group)
			if stmt == nil {
				return fmt.Errorf("%s: no statement begins below %s", m.fset.Position(comment.Pos()), comment.Text)
			}
			m.sites[fault] = site{f, stmt, fmt.Sprintf("mutant == %q", fault)}
		}
	}
	return nil
}

func (m *module) statementBelow(f *sourceFile, comment ast.Node) ast.Stmt {
	line := m.fset.Position(comment.End()).Line + 1
	for n := range ast.Preorder(f.File) {
		if stmt, ok := n.(ast.Stmt); ok && m.fset.Position(n.Pos()).Line == line {
			return stmt
		}
	}
	return nil
}

// plant returns the files that differ in a build with some faults, by path. Each
// fault must have a site, and each site a fault. A fault's file in helpers, if it has
// one, joins the package of its site.
func plant(root string, helpers fs.FS, faults []mutant) (map[string][]byte, error) {
	m, err := readModule(root)
	if err != nil {
		return nil, err
	}
	files, unclaimed := map[string][]byte{}, maps.Clone(m.sites)
	for _, fault := range faults {
		s, ok := unclaimed[fault.name]
		if !ok {
			return nil, fmt.Errorf("%s has lost its site: put %s%[1]s above the statement that now does that work", fault.name, marker)
		}
		delete(unclaimed, fault.name)
		if err := m.plantAt(s, fault, helpers, files); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", m.fset.Position(s.Pos()), fault.name, err)
		}
	}
	for name, s := range unclaimed {
		return nil, fmt.Errorf("%s: there is no mutant %s", m.fset.Position(s.Pos()), name)
	}
	return files, nil
}

func (m *module) plantAt(s site, fault mutant, helpers fs.FS, files map[string][]byte) error {
	splices, err := fault.edit(s)
	if err != nil {
		return err
	}
	s.file.splices = append(s.file.splices, splices...)
	files[s.file.path] = m.spliced(s.file)

	dir := filepath.Dir(s.file.path)
	if files[filepath.Join(dir, "mutant.go")], err = m.joining(s.file, []byte(switches)); err != nil {
		return err
	}
	helper, err := fs.ReadFile(helpers, fault.name+".go")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	files[filepath.Join(dir, "mutant-"+fault.name+".go")], err = m.joining(s.file, helper)
	return err
}

func (m *module) spliced(f *sourceFile) (text []byte) {
	slices.SortStableFunc(f.splices, func(a, b splice) int { return cmp.Compare(a.at, b.at) })
	done := 0
	for _, s := range f.splices {
		at := m.fset.Position(s.at).Offset
		text, done = append(append(text, f.text[done:at]...), s.text...), at
	}
	return append(text, f.text[done:]...)
}

// joining returns a source as a file of the package of another. It imports the
// packages that it names from wherever the module has them now, so none of its
// variables may have the name of one.
func (m *module) joining(other *sourceFile, source []byte) ([]byte, error) {
	f, err := parser.ParseFile(m.fset, "", source, 0)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	fmt.Fprintf(&out, "package %s\n", other.Name)
	named := map[string]bool{}
	for n := range ast.Preorder(f) {
		if selector, ok := n.(*ast.SelectorExpr); ok {
			named[m.imports[types.ExprString(selector.X)]] = true
		}
	}
	delete(named, "")
	for _, imported := range slices.Sorted(maps.Keys(named)) {
		fmt.Fprintf(&out, "import %q\n", imported)
	}
	err = format.Node(&out, m.fset, f.Decls)
	return out.Bytes(), err
}

package interp

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

const (
	// These globals stand in for parts of the language. No script can spell their names.
	concatName = "(concat)"
	lengthName = "(length)"
	moduloName = "(modulo)"
	boundName  = "(bound)"
	// maxDepth bounds the nesting of a program, on which the compiler recurses.
	maxDepth = 400
)

var errTooDeep = fmt.Errorf("chunk has too many syntax levels: the limit is %d", maxDepth)

// rewrite replaces the constructs that gopher-lua does not bound, or runs differently from Lua 5.1.
func rewrite(chunk []ast.Stmt) error { return walk(reflect.ValueOf(chunk), 0) }

// walk uses reflection because the ast package has no visitor.
func walk(v reflect.Value, depth int) (err error) {
	switch v.Kind() {
	case reflect.Interface:
		if depth == maxDepth {
			return errTooDeep
		}
		if node := mend(v.Interface()); node != nil {
			v.Set(reflect.ValueOf(node))
		}
		return walk(v.Elem(), depth+1)
	case reflect.Pointer:
		return walk(v.Elem(), depth)
	case reflect.Slice:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = walk(v.Index(i), depth)
		}
	case reflect.Struct:
		for i := 0; i < v.NumField() && err == nil; i++ {
			err = walk(v.Field(i), depth)
		}
	}
	return err
}

// mend changes a node, or returns one to take its place. Each comment says what gopher-lua would do.
func mend(node any) ast.PositionHolder {
	switch n := node.(type) {
	case *ast.NumberExpr: // read 010 as 8, and 1e999 as NaN
		if value, ok := ParseNumber(n.Value); ok {
			n.Value = strconv.FormatFloat(value, 'e', -1, 64)
		}
	case *ast.UnaryLenOpExpr: // miscount a list beyond arrayItems
		return callOf(lengthName, n, n.Expr)
	case *ast.StringConcatOpExpr: // double a string without limit, and write numbers as Go does
		return callOf(concatName, n, chain(n)...)
	case *ast.ArithmeticOpExpr: // round 1 % 0.1 the other way
		if n.Operator == "%" {
			return callOf(moduloName, n, n.Lhs, n.Rhs)
		}
	case *ast.NumberForStmt: // refuse a string, as in "for i = 1, ARGV[1]"
		n.Init, n.Limit, n.Step = loopBound(n.Init, "initial value"), loopBound(n.Limit, "limit"), loopBound(n.Step, "step")
	case *ast.GenericForStmt: // go astray when a loop's jump back lands on another jump, such as that of "if false"
		n.Stmts = padded(n, n.Stmts)
	case *ast.RepeatStmt:
		n.Stmts = padded(n, n.Stmts)
	case *ast.WhileStmt:
		test := placed(n, &ast.IfStmt{Condition: n.Condition, Else: []ast.Stmt{placed(n, &ast.BreakStmt{})}})
		n.Condition, n.Stmts = placed(n, &ast.TrueExpr{}), padded(n, slices.Insert(n.Stmts, 0, ast.Stmt(test)))
	case *ast.AssignStmt: // write a variable that it has yet to read, as in "a, b = b, a" or "a = (b or c) and a"
		if _, logical := n.Rhs[0].(*ast.LogicalOpExpr); logical || len(n.Lhs) > 1 || len(n.Rhs) > 1 {
			return assignInSteps(n)
		}
	}
	return nil
}

func chain(e *ast.StringConcatOpExpr) []ast.Expr {
	operands, last := []ast.Expr{e.Lhs}, e.Rhs
	for next, ok := last.(*ast.StringConcatOpExpr); ok; next, ok = last.(*ast.StringConcatOpExpr) {
		operands, last = append(operands, next.Lhs), next.Rhs
	}
	return append(operands, last)
}

func loopBound(e ast.Expr, role string) ast.Expr {
	switch e.(type) {
	case nil, *ast.NumberExpr:
		return e
	}
	return callOf(boundName, e, e, placed(e, &ast.StringExpr{Value: role}))
}

// padded starts a loop's body with an instruction that does nothing.
func padded(loop ast.Stmt, body []ast.Stmt) []ast.Stmt {
	pad := placed(loop, &ast.LocalAssignStmt{Names: []string{"(pad)"}, Exprs: []ast.Expr{placed(loop, &ast.FalseExpr{})}})
	return slices.Insert(body, 0, ast.Stmt(pad))
}

// assignInSteps reads the tables, the keys and the values into new variables, and then assigns from right to left.
func assignInSteps(s *ast.AssignStmt) ast.Stmt {
	read := placed(s, &ast.LocalAssignStmt{})
	variable := func() ast.Expr {
		name := "(" + strconv.Itoa(len(read.Names)) + ")"
		read.Names = append(read.Names, name)
		return placed(s, &ast.IdentExpr{Value: name})
	}
	for _, target := range s.Lhs {
		if index, ok := target.(*ast.AttrGetExpr); ok {
			read.Exprs = append(read.Exprs, index.Object, index.Key)
			index.Object, index.Key = variable(), variable()
		}
	}
	read.Exprs = append(read.Exprs, s.Rhs...)
	steps := make([]ast.Stmt, 1+len(s.Lhs))
	steps[0] = read
	for i, target := range s.Lhs {
		steps[len(s.Lhs)-i] = placed(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{variable()}})
	}
	return placed(s, &ast.DoBlockStmt{Stmts: steps})
}

// callOf ends the arguments with nil, so that a last operand which is itself a call gives just one value.
func callOf(name string, at ast.Expr, operands ...ast.Expr) ast.Expr {
	return placed(at, &ast.FuncCallExpr{
		Func: placed(at, &ast.IdentExpr{Value: name}), Args: append(operands, placed(at, &ast.NilExpr{})), AdjustRet: true,
	})
}

// placed gives a new node the lines of an old one, for errors.
func placed[Node ast.PositionHolder](at ast.PositionHolder, node Node) Node {
	node.SetLine(at.Line())
	node.SetLastLine(at.LastLine())
	return node
}

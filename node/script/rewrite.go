package script

import (
	"fmt"
	"reflect"

	"github.com/yuin/gopher-lua/ast"
)

const (
	// These globals stand in for two operators. No script can spell their names.
	concatName = "(concat)"
	lengthName = "(length)"
	// maxDepth bounds the nesting of a program, on which the compiler recurses.
	maxDepth = 400
)

var errTooDeep = fmt.Errorf("chunk has too many syntax levels: the limit is %d", maxDepth)

// rewrite turns the operators .. and # into calls. gopher-lua's own can double a string without limit,
// write numbers differently from Lua, and miscount a list beyond maxListItems.
func rewrite(chunk []ast.Stmt) error { return walk(reflect.ValueOf(chunk), 0) }

// walk uses reflection because the ast package has no visitor.
func walk(v reflect.Value, depth int) (err error) {
	switch v.Kind() {
	case reflect.Interface:
		if depth == maxDepth {
			return errTooDeep
		}
		if call := asCall(v.Interface()); call != nil {
			v.Set(reflect.ValueOf(call))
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

func asCall(node any) *ast.FuncCallExpr {
	switch e := node.(type) {
	case *ast.UnaryLenOpExpr:
		return callOf(lengthName, e, []ast.Expr{e.Expr})
	case *ast.StringConcatOpExpr:
		operands, last := []ast.Expr{e.Lhs}, e.Rhs
		for next, ok := last.(*ast.StringConcatOpExpr); ok; next, ok = last.(*ast.StringConcatOpExpr) {
			operands, last = append(operands, next.Lhs), next.Rhs
		}
		return callOf(concatName, e, append(operands, last))
	}
	return nil
}

// callOf ends the arguments with nil, so that a last operand which is itself a call gives just one value.
func callOf(name string, at ast.Expr, operands []ast.Expr) *ast.FuncCallExpr {
	function, end := &ast.IdentExpr{Value: name}, &ast.NilExpr{}
	call := &ast.FuncCallExpr{Func: function, Args: append(operands, end), AdjustRet: true}
	for _, e := range []ast.Expr{function, end, call} {
		e.SetLine(at.Line())
		e.SetLastLine(at.LastLine())
	}
	return call
}

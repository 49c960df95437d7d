"""The few loops that have no formula for each element, in LLVM's text."""

ROUTINES = {
    # out[i] = terms[i] + out[i - step]. A negative step runs from the end.
    "running_sum": """
define internal void @running_sum(ptr %out, ptr %terms, i64 %n, i64 %step) {
entry:
  %is_back = icmp slt i64 %step, 0
  %last = sub i64 %n, 1
  %first = select i1 %is_back, i64 %last, i64 0
  %way = select i1 %is_back, i64 -1, i64 1
  br label %head
head:
  %i = phi i64 [%first, %entry], [%next, %body]
  %is_inside = icmp ult i64 %i, %n
  br i1 %is_inside, label %body, label %exit
body:
  %j = sub i64 %i, %step
  %has_before = icmp ult i64 %j, %n
  %k = select i1 %has_before, i64 %j, i64 %i
  %before_at = getelementptr double, ptr %out, i64 %k
  %before = load double, ptr %before_at
  %term_at = getelementptr double, ptr %terms, i64 %i
  %term = load double, ptr %term_at
  %sum = fadd double %before, %term
  %at = getelementptr double, ptr %out, i64 %i
  store double %sum, ptr %at
  %next = add i64 %i, %way
  br label %head
exit:
  ret void
}""",
    # For each of n values, how many of the m sorted ones are below it, or with `right`, not above.
    "search": """
define internal void @search(ptr %out, ptr %sorted, ptr %values, i64 %m, i64 %n, i64 %right) {
entry:
  %is_right = trunc i64 %right to i1
  br label %head
head:
  %i = phi i64 [0, %entry], [%next, %found]
  %is_inside = icmp slt i64 %i, %n
  br i1 %is_inside, label %start, label %exit
start:
  %value_at = getelementptr double, ptr %values, i64 %i
  %value = load double, ptr %value_at
  br label %test
test:
  %low = phi i64 [0, %start], [%new_low, %halve]
  %high = phi i64 [%m, %start], [%new_high, %halve]
  %is_open = icmp slt i64 %low, %high
  br i1 %is_open, label %halve, label %found
halve:
  %ends = add i64 %low, %high
  %middle = lshr i64 %ends, 1
  %pivot_at = getelementptr double, ptr %sorted, i64 %middle
  %pivot = load double, ptr %pivot_at
  %is_above = call i1 @is_after(double %value, double %pivot)
  %is_below = call i1 @is_after(double %pivot, double %value)
  %is_not_below = xor i1 %is_below, true
  %goes_up = select i1 %is_right, i1 %is_not_below, i1 %is_above
  %past = add i64 %middle, 1
  %new_low = select i1 %goes_up, i64 %past, i64 %low
  %new_high = select i1 %goes_up, i64 %high, i64 %middle
  br label %test
found:
  %at = getelementptr i64, ptr %out, i64 %i
  store i64 %low, ptr %at
  %next = add i64 %i, 1
  br label %head
exit:
  ret void
}""",
    # The positions that sort each row of m among n values, by Shell's method.
    "argsort": """
define internal void @argsort(ptr %out, ptr %values, i64 %n, i64 %m) {
entry:
  br label %pass
pass:
  %wider = phi i64 [%m, %entry], [%gap, %passed]
  %is_first = phi i1 [true, %entry], [false, %passed]
  %third = udiv i64 %wider, 3
  %gap = or i64 %third, 1
  br label %head
head:
  %i = phi i64 [0, %pass], [%next, %place]
  %column = phi i64 [0, %pass], [%next_column, %place]
  %is_inside = icmp slt i64 %i, %n
  br i1 %is_inside, label %take, label %passed
take:
  %own_at = getelementptr i64, ptr %out, i64 %i
  %held = load i64, ptr %own_at
  %own = select i1 %is_first, i64 %column, i64 %held
  %row = sub i64 %i, %column
  %row_values = getelementptr double, ptr %values, i64 %row
  %row_out = getelementptr i64, ptr %out, i64 %row
  %value_at = getelementptr double, ptr %row_values, i64 %own
  %value = load double, ptr %value_at
  br label %look
look:
  %j = phi i64 [%column, %take], [%k, %shift]
  %hole = getelementptr i64, ptr %row_out, i64 %j
  %k = sub i64 %j, %gap
  %has_before = icmp sge i64 %k, 0
  br i1 %has_before, label %compare, label %place
compare:
  %other_at = getelementptr i64, ptr %row_out, i64 %k
  %other = load i64, ptr %other_at
  %pivot_at = getelementptr double, ptr %row_values, i64 %other
  %pivot = load double, ptr %pivot_at
  %is_larger = call i1 @is_after(double %pivot, double %value)
  br i1 %is_larger, label %shift, label %place
shift:
  store i64 %other, ptr %hole
  br label %look
place:
  store i64 %own, ptr %hole
  %next = add i64 %i, 1
  %after = add i64 %column, 1
  %is_end = icmp eq i64 %after, %m
  %next_column = select i1 %is_end, i64 0, i64 %after
  br label %head
passed:
  %is_last = icmp eq i64 %gap, 1
  br i1 %is_last, label %exit, label %pass
exit:
  ret void
}""",
}

# NaN comes last, as in NumPy.
IS_AFTER = """
define internal i1 @is_after(double %a, double %b) {
  %is_above = fcmp ugt double %a, %b
  %is_number = fcmp ord double %b, %b
  %is_after = and i1 %is_above, %is_number
  ret i1 %is_after
}"""

# A function of single numbers on the first n lanes of some vectors, in place of the first of them.
BY_LANE = """
define internal void @"lanes.{name}"(ptr %cells, i64 %n) {{
entry:
  br label %body
body:
  %i = phi i64 [0, %entry], [%next, %body]
  %at = getelementptr double, ptr %cells, i64 %i
{loads}
  %result = call double @"{name}"({arguments})
  store double %result, ptr %at
  %next = add i64 %i, 1
  %is_left = icmp slt i64 %next, %n
  br i1 %is_left, label %body, label %exit
exit:
  ret void
}}"""

// Labels with no size, each followed by code that has no symbol. The comments give offsets.
    .text
first:
    je 1f       // 0
    ret         // 2
1:  call second // 3
    ret         // 8
    ret         // 9
second:
    call first  // 10
    nop         // 15
    ret         // 16
    .section .note.GNU-stack, "", @progbits

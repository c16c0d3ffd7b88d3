"""A budget as a user states it: an amount, or a share of that side's total cost."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """An amount of money, or a percentage of what all clients together would cost.

    >>> Budget.parse("5%").amount(total_cost=40)
    2.0
    >>> str(Budget.parse(" 3.50"))
    '3.5'
    """

    value: float
    percent: bool = False

    @classmethod
    def parse(cls, stated: str | float | Budget) -> Budget:
        text = str(stated).strip()
        percent = text.endswith("%")
        try:
            value = float(text.removesuffix("%"))
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise ValueError(
                f"{text!r} is not a budget: give an amount of 0 or more, such as 3.5 "
                "(with a decimal point), or a share of the total cost, such as 5%"
            )
        if percent and value > 100:
            raise ValueError(f"{text!r} is not a budget: a share can't exceed 100%")
        return cls(abs(value), percent)

    def amount(self, total_cost: float) -> float:
        return total_cost * self.value / 100 if self.percent else self.value

    def __str__(self) -> str:
        return repr(float(self.value)).removesuffix(".0") + ("%" if self.percent else "")

"""Small building blocks, laid out so that their parameters get OpenPCDet's names."""

from torch import nn


def dense_layer(in_channels: int, out_channels: int) -> list[nn.Module]:
    linear = nn.Linear(in_channels, out_channels, bias=False)
    nn.init.kaiming_normal_(linear.weight)
    return [linear, nn.BatchNorm1d(out_channels), nn.ReLU(inplace=True)]
